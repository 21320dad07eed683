/* The mask loss and its gradients. A block takes one positive at a time:
 *
 *   1. It makes the logits of the positive's window in shared memory, and sums the dice loss from them.
 *   2. It finds the logits' gradient from the same memory. Wherever that is not negligible, it runs the
 *      hidden layers again and then backwards.
 *
 * A window of several tiles has its logits made in both steps. No mask is ever stored, so memory does not
 * grow with the positives.
 *
 * An image's positives all add to the gradient of its features [height, width, 8]. They do so atomically in
 * 64-bit fixed point, where the order of a sum makes no difference. */
#include "ops/rtmdet/dice.cuh"
#include "ops/rtmdet/mask_network_backward.cuh"

/* A small window gets one warp. A large tile holds the whole map of a 640x640 image. */
enum { SMALL_SIDE = 16, LARGE_SIDE = 80, LARGE_WARPS = 6, WARPS_ON_A_MULTIPROCESSOR = 12 };

/* ---- The features, and the sums of their gradient ---- */

/* The work's arrays are [image, y, x % 4, x / 4], so that a warp's quads touch consecutive addresses. */
static __device__ __forceinline__ unsigned slot_of(const cd_tensor &map, int image, unsigned x, int y)
{
    return (image * map.height + y) * map.width + x % QUAD * (map.width / QUAD) + x / QUAD;
}

/* The sums are [slot / 16, channel, slot % 16]: a cache line for each channel, at a constant distance. */
enum { SLOTS_IN_A_LINE = 16 };

static __device__ __forceinline__ unsigned long long &feature_sum(const loss_problem &p, unsigned slot,
                                                                  int channel)
{
    unsigned first = slot / SLOTS_IN_A_LINE * (CD_PROTOTYPES * SLOTS_IN_A_LINE) + slot % SLOTS_IN_A_LINE;
    return (p.work.feature_sums + first)[channel * SLOTS_IN_A_LINE];
}

/* The fixed-point value of 1: as large as it can be while no sum can overflow. It is 0 or NaN if a kernel is
 * not finite, and then so is the gradient. */
static __device__ float fixed_point_one(const loss_problem &p)
{
    const cd_loss_counts &counts = *p.work.counts;
    float largest_sum = __uint_as_float(counts.gradient_bound) * (float)min(counts.listed, p.priors);
    return 0x1p62F / CP_MAX(1e-15F, largest_sum);
}

/* From one positive's dice loss to the batch's mask loss. */
static __device__ float mask_loss_scale(const loss_problem &p)
{
    return CD_MASK_LOSS_WEIGHT * loss_scale(p) / (float)all_masks(p);
}

/* ---- Preparing ---- */

/* By a warp. As integers, the bits of magnitudes are in order, with NaN on top. */
static __device__ float largest_weight(const cd_tensor &kernels, int row, int first, int end)
{
    unsigned largest = 0;
    for (int k = first + threadIdx.x % WARP; k < end; k += WARP)
        largest = max(largest, __float_as_uint(fabsf(element(kernels, row, k))));
    return __uint_as_float(warp_reduce(largest, [](unsigned a, unsigned b) { return max(a, b); }));
}

/* |d loss / d logit| is at most 2, and 8 x 8 paths lead from a logit to a feature. */
static __device__ float feature_gradient_bound(const loss_problem &p, int index)
{
    cd_prior prior = cd_prior_at(&p.head, index % p.priors);
    const cd_tensor &kernels = p.head.kernels[prior.level];
    int row = prior_row(p.head, index / p.priors, prior);
    float first = largest_weight(kernels, row, CD_WEIGHTS_1, CD_WEIGHTS_2);
    float second = largest_weight(kernels, row, CD_WEIGHTS_2, CD_WEIGHTS_3);
    float last = largest_weight(kernels, row, CD_WEIGHTS_3, CD_BIASES_1);
    return fabsf(2 * CD_HIDDEN * CD_HIDDEN * first * second * last);
}

/* Clears the gradients, copies the features as float32, and finds the positives' windows and bound. */
static __global__ void __launch_bounds__(THREADS)
    prepare_masks(IN_PLACE loss_problem p, IN_PLACE cd_head gradients)
{
    const cd_tensor &map = p.head.mask_features;
    for (const cd_tensor &kernels : gradients.kernels)
        FOR_EACH (i, vectors_of(kernels))
            store(kernels, i, float8{});
    FOR_EACH (i, rows_of(map) * CD_PROTOTYPES)
        p.work.feature_sums[i] = 0;
    FOR_EACH (i, rows_of(map)) {
        place at = place_of(map, i);
        ((float8 *)p.work.features)[slot_of(map, at.image, at.x, at.y)] = load(map, i);
    }
    FOR_EACH_BY_WARP (number, p.work.counts->listed) {
        int index = p.work.positives[number];
        float bound = feature_gradient_bound(p, index);
        if (threadIdx.x % WARP)
            continue;
        cp_rect window = {};
        if (mask_priority(p, index) <= p.work.counts->last_priority)
            window = cd_mask_window(p.step->loss_options.mask_loss, &p.head, &p.step->batch,
                                    p.work.instance[index]);
        p.work.windows[number] = window;
        atomicMax(&p.work.counts->gradient_bound, (int)__float_as_uint(bound));
    }
}

/* ---- One positive ---- */

struct positive {
    int index, image;
    cd_prior prior;
    int left, top; /* of its window */
    dice_target target;
};

template <int WARPS, int SIDE> struct block_memory {
    mask_kernel kernel;
    tile_logits<SIDE> logits;
    warp_memory of_warp[WARPS];

    /* All threads share these, which spares the backward pass their registers. */
    positive own;
    dice_factors factors;
    cp_rect tile; /* whose logits are there */
    float fixed_point_one;
};

/* A thread's cells in a tile: a quad in each of `rows` rows, but for those below the tile. */
struct strip {
    int x, y, rows;
};

static __device__ positive positive_at(const loss_problem &p, int number)
{
    const cp_batch &batch = p.step->batch;
    int index = p.work.positives[number];
    int instance = p.work.instance[index];
    cp_rect window = p.work.windows[number];
    const int32_t *rect = batch.mask_rects + 4 * instance;
    int x = rect[0] - 2 * window.x1;
    int y = rect[1] - 2 * window.y1;
    positive own;
    own.index = index;
    own.image = index / p.priors;
    own.prior = cd_prior_at(&p.head, index % p.priors);
    own.left = window.x1;
    own.top = window.y1;
    own.target.width = window.x2 - window.x1;
    own.target.height = window.y2 - window.y1;
    own.target.rect = {x, y, x + rect[2], y + rect[3]};
    own.target.bits = batch.masks + batch.mask_offsets[instance];
    return own;
}

static __device__ int tile_count(const positive &own, int side)
{
    return cp_divide_up(own.target.width, side) * cp_divide_up(own.target.height, side);
}

static __device__ cp_rect tile_of(const positive &own, int side, int number)
{
    int across = cp_divide_up(own.target.width, side);
    int x = number % across * side;
    int y = number / across * side;
    return {x, y, min(x + side, own.target.width), min(y + side, own.target.height)};
}

static __device__ strip strip_in(cp_rect tile)
{
    int across = (tile.x2 - tile.x1) / QUAD;
    int rows = cp_divide_up(tile.y2 - tile.y1, blockDim.x / across);
    return {tile.x1 + (int)threadIdx.x % across * QUAD, tile.y1 + (int)threadIdx.x / across * rows, rows};
}

template <int CELLS>
static __device__ __forceinline__ cell_coordinates<CELLS> coordinates_at(const loss_problem &p,
                                                                         const positive &own, int x, int y)
{
    return coordinates_of<CELLS>(own.prior, p.head.mask_stride, own.left + x, own.top + y);
}

static __device__ __forceinline__ unsigned slot_at(const loss_problem &p, const positive &own, int x, int y)
{
    return slot_of(p.head.mask_features, own.image, own.left + x, own.top + y);
}

template <int CELLS>
static __device__ __forceinline__ cell_channels<CELLS> features_at(const loss_problem &p, const positive &own,
                                                                   int x, int y)
{
    cell_channels<CELLS> features;
    UNROLLED_FOR (c, CELLS)
        features.cell[c] = ((const float8 *)p.work.features)[slot_at(p, own, x + c, y)];
    return features;
}

template <typename Memory>
static __device__ __forceinline__ void make_logits(const loss_problem &p, cp_rect tile, Memory &memory)
{
    const positive &own = memory.own;
    int left = max(tile.x1 - QUAD, 0);
    int top = max(tile.y1 - 1, 0);
    int across = (min(tile.x2 + QUAD, own.target.width) - left) / QUAD;
    int quads = across * (min(tile.y2 + 1, own.target.height) - top);
    __syncthreads();
    if (threadIdx.x == 0)
        memory.tile = tile;
    for (int quad = threadIdx.x; quad < quads; quad += blockDim.x) {
        int x = left + quad % across * QUAD;
        int y = top + quad / across;
        memory.logits.at(tile, x, y) =
            mask_logits(memory.kernel, coordinates_at<QUAD>(p, own, x, y), features_at<QUAD>(p, own, x, y));
    }
    __syncthreads();
}

template <int WARPS, int SIDE>
static __device__ __forceinline__ void dice_forward(const loss_problem &p, block_memory<WARPS, SIDE> &memory)
{
    const positive &own = memory.own;
    dice_sums sums = {};
    for (int number = 0; number < tile_count(own, SIDE); number++) {
        cp_rect tile = tile_of(own, SIDE, number);
        make_logits(p, tile, memory);
        strip s = strip_in(tile);
        for (int pixel_y = 2 * s.y; pixel_y < 2 * min(s.y + s.rows, tile.y2); pixel_y++)
            add_dice_sums(sums, score_pixels(memory.logits, tile, own.target, s.x, pixel_y));
    }
    float overlap = block_sum(sums.overlap);
    float sizes = block_sum(sums.sizes) + 2 * CD_DICE_EPSILON;
    if (threadIdx.x == 0) {
        p.work.dice[own.index] = 1 - 2 * overlap / sizes;
        memory.factors = {4 * overlap / (sizes * sizes), -2 / sizes};
    }
    __syncthreads();
}

/* By a warp. A lane that has no cells passes any cell of the window, and zeros. */
template <typename Memory>
static __device__ __forceinline__ void pair_backward(const loss_problem &p, int x, int y,
                                                     const float by_logit[PAIR], kernel_sums &sums,
                                                     Memory &memory)
{
    const positive &own = memory.own;
    cell_coordinates<PAIR> from_prior = coordinates_at<PAIR>(p, own, x, y);
    pair_channels features = features_at<PAIR>(p, own, x, y);
    warp_memory &of_warp = memory.of_warp[threadIdx.x / WARP];
    pair_channels by_features =
        mask_network_backward(memory.kernel, from_prior, features, by_logit, sums, of_warp);
    UNROLLED_FOR (c, PAIR) {
        unsigned slot = slot_at(p, own, x + c, y);
        if (by_logit[c] != 0)
            UNROLLED_FOR (i, CD_PROTOTYPES)
                atomicAdd(&feature_sum(p, slot, i),
                          (unsigned long long)llrintf(by_features.cell[c].at[i] * memory.fixed_point_one));
    }
}

/* The logits of row y reach the pixels' rows 2y - 1 to 2y + 2, with weights 1/4, 3/4, 3/4 and 1/4. A thread
 * walks down its strip, so each pair of those rows is scored once, for the cells above it and below. */
template <typename Memory>
static __device__ __forceinline__ void tile_backward(const loss_problem &p, kernel_sums &sums, Memory &memory)
{
    const dice_target &target = memory.own.target;
    const dice_factors &factors = memory.factors;
    const cp_rect &tile = memory.tile;
    strip s = strip_in(tile);
    four from_above = {};
    for (int row = -1; row < s.rows; row++) {
        int y = s.y + row;
        four by_logit = {};
        bool matters = false;
        if (max(y, s.y) < tile.y2) {
            four upper = row_gradient(score_pixels(memory.logits, tile, target, s.x, 2 * y + 1), factors);
            four lower = row_gradient(score_pixels(memory.logits, tile, target, s.x, 2 * y + 2), factors);
            float negligible = -1e-10F * factors.by_target; /* no float sum would feel it */
            UNROLLED_FOR (c, QUAD) {
                by_logit.at[c] = from_above.at[c] + 0.75F * upper.at[c] + 0.25F * lower.at[c];
                from_above.at[c] = 0.25F * upper.at[c] + 0.75F * lower.at[c];
                matters |= !(fabsf(by_logit.at[c]) <= negligible);
            }
        }
        if (!__any_sync(ALL_LANES, matters && row >= 0))
            continue;
#pragma unroll 1
        for (int c = 0; c < QUAD; c += PAIR) {
            float of_pair[PAIR] = {c ? by_logit.at[2] : by_logit.at[0], c ? by_logit.at[3] : by_logit.at[1]};
            pair_backward(p, s.x + c, min(y, tile.y2 - 1), of_pair, sums, memory);
        }
    }
}

template <int WARPS, int SIDE>
static __device__ __forceinline__ void dice_backward(const loss_problem &p, const cd_head &gradients,
                                                     block_memory<WARPS, SIDE> &memory)
{
    const positive &own = memory.own;
    kernel_sums sums = {};
    for (int number = tile_count(own, SIDE) - 1;; number--) { /* the last tile's logits are still there */
        tile_backward(p, sums, memory);
        if (number == 0)
            break;
        make_logits(p, tile_of(own, SIDE, number - 1), memory);
    }
    store_kernel_sums(sums, memory.of_warp[threadIdx.x / WARP]);
    __syncthreads();
    for (int k = threadIdx.x; k < CD_KERNEL_FLOATS; k += blockDim.x) {
        float sum = 0;
        for (const warp_memory &of_warp : memory.of_warp)
            sum += of_warp.gradient.at[k];
        set_element(gradients.kernels[own.prior.level], prior_row(p.head, own.image, own.prior), k,
                    sum * mask_loss_scale(p));
    }
}

/* It takes the positives whose window's longer side is from `least_side` to `most_side`. */
template <int WARPS, int SIDE>
static __global__ void __launch_bounds__(WARPS *WARP)
    dice_losses(IN_PLACE loss_problem p, IN_PLACE cd_head gradients, int least_side, int most_side)
{
    __shared__ block_memory<WARPS, SIDE> memory;
    for (int number = blockIdx.x; number < p.work.counts->listed; number += gridDim.x) {
        cp_rect window = p.work.windows[number];
        int side = max(window.x2 - window.x1, window.y2 - window.y1);
        if (side < least_side || side > most_side)
            continue;
        positive own = positive_at(p, number);
        share_kernel(p.head, own.image, own.prior, memory.kernel);
        if (threadIdx.x == 0) {
            memory.own = own;
            memory.fixed_point_one = fixed_point_one(p);
        }
        __syncthreads();
        dice_forward(p, memory);
        dice_backward(p, gradients, memory);
    }
}

static __global__ void store_feature_gradient(IN_PLACE loss_problem p, cd_tensor gradient)
{
    float one = fixed_point_one(p);
    float scale = mask_loss_scale(p);
    FOR_EACH (i, rows_of(gradient)) {
        place at = place_of(gradient, i);
        unsigned slot = slot_of(gradient, at.image, at.x, at.y);
        float8 values;
        FOR_LANES (lane)
            values.at[lane] = (float)(long long)feature_sum(p, slot, lane) / one * scale;
        store(gradient, i, values);
    }
}

void cd_cuda_mask_loss(cd_device *device, const loss_problem &p, const cd_head &gradients)
{
    /* More blocks than run at once, so that the GPU evens out the positives' costs. */
    int warps = 4 * WARPS_ON_A_MULTIPROCESSOR * device->multiprocessors;
    auto large_windows = dice_losses<LARGE_WARPS, LARGE_SIDE>;
    auto small_windows = dice_losses<1, SMALL_SIDE>;
    LAUNCH_FOR_EACH(device, prepare_masks, vectors_of(gradients.kernels[0]), p, gradients);
    LAUNCH(device, large_windows, warps / LARGE_WARPS, LARGE_WARPS * WARP, p, gradients, SMALL_SIDE + 1,
           INT32_MAX);
    LAUNCH(device, small_windows, warps, WARP, p, gradients, 1, (int)SMALL_SIDE);
    LAUNCH_FOR_EACH(device, store_feature_gradient, rows_of(gradients.mask_features), p,
                    gradients.mask_features);
}
