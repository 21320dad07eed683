/* The dice loss. No mask is ever stored, which is why memory does not grow with the positives: each pass
 * makes a positive's logits again, one tile at a time, in shared memory. One kernel gives each positive a
 * block, for its loss and its kernel's gradient. Another gives each tile a block, for the features' gradient.
 * So neither adds atomically. Both pass over the tiles that lie outside a positive's window. */
#include "ops/rtmdet/head.cuh"

/* A thread for each pixel of a tile and of the ring around it, which bilinear doubling reaches into. */
enum { RINGED = 16, TILE = RINGED - 2, TILE_PIXELS = TILE * TILE };

struct tile_memory {
    float __align__(16) kernel[CD_KERNEL_FLOATS];
    float logits[RINGED][RINGED];
    float by_corner[4][RINGED][RINGED];
};

/* This thread's pixel. */
struct spot {
    int row, column;         /* in the ringed tile */
    int y, x, height, width; /* within the window, and its size */
    bool in_window, inner;
    float8 features;
};

struct positive {
    int image;
    cd_prior prior;
    int stride;          /* of the mask features */
    const int32_t *rect; /* of its target */
    const uint8_t *bits;
    cp_rect window;
    float by_score, by_target;
};

static __host__ __device__ int tile_count(cp_rect area)
{
    return cp_divide_up(area.y2 - area.y1, TILE) * cp_divide_up(area.x2 - area.x1, TILE);
}

/* One of the tiles that cover `area`, without its ring. */
static __device__ cp_rect tile_of(cp_rect area, int number)
{
    int across = cp_divide_up(area.x2 - area.x1, TILE);
    int x = area.x1 + number % across * TILE;
    int y = area.y1 + number / across * TILE;
    return {x, y, x + TILE, y + TILE};
}

static __device__ __forceinline__ spot spot_in(const cd_tensor &features, int image, cp_rect window,
                                               cp_rect tile)
{
    spot s = {};
    s.row = threadIdx.x / RINGED;
    s.column = threadIdx.x % RINGED;
    s.y = tile.y1 + s.row - 1 - window.y1;
    s.x = tile.x1 + s.column - 1 - window.x1;
    s.height = window.y2 - window.y1;
    s.width = window.x2 - window.x1;
    s.in_window = s.y >= 0 && s.y < s.height && s.x >= 0 && s.x < s.width;
    s.inner = s.in_window && s.row >= 1 && s.row <= TILE && s.column >= 1 && s.column <= TILE;
    int pixel = (window.y1 + s.y) * features.width + window.x1 + s.x;
    if (s.in_window)
        s.features = load(features, row_at(features, image, pixel));
    return s;
}

static __device__ __forceinline__ positive take_positive(const loss_problem &p, int number,
                                                         tile_memory &memory)
{
    const cp_batch &batch = p.step->batch;
    int index = p.work.positives[number];
    int instance = p.work.instance[index];
    positive own = {index / p.priors,
                    cd_prior_at(&p.head, index % p.priors),
                    p.head.mask_stride,
                    batch.mask_rects + 4 * instance,
                    batch.masks + batch.mask_offsets[instance],
                    cd_mask_window(p.step->loss_options.mask_loss, &p.head, &batch, instance),
                    0,
                    0};
    share_kernel(p.head, own.image, own.prior, memory.kernel);
    return own;
}

/* `x` and `y` are in the doubled window. */
static __device__ bool is_target(const positive &own, int x, int y)
{
    x += 2 * own.window.x1 - own.rect[0];
    y += 2 * own.window.y1 - own.rect[1];
    return x >= 0 && x < own.rect[2] && y >= 0 && y < own.rect[3] &&
           own.bits[y * cp_divide_up(own.rect[2], 8) + x / 8] >> x % 8 & 1;
}

static __device__ __forceinline__ void share_logits(const positive &own, const spot &s, tile_memory &memory,
                                                    mask_activations &a)
{
    int x = (own.window.x1 + s.x) * own.stride;
    int y = (own.window.y1 + s.y) * own.stride;
    float logit = mask_logit(memory.kernel, own.prior, x, y, s.features, a);
    __syncthreads();
    memory.logits[s.row][s.column] = s.in_window ? logit : 0;
    __syncthreads();
}

/* How much of a doubled pixel comes from the later of the two that it lies between. */
static __device__ float later_share(int earlier, int size, int second)
{
    return earlier < 0 ? 1 : earlier + 1 >= size ? 0 : second ? 0.75F : 0.25F;
}

/* Visits the four doubled pixels between this thread's pixel and its neighbours below and to the right. */
template <typename Visit>
static __device__ __forceinline__ void visit_scores(const positive &own, const spot &s,
                                                    const tile_memory &memory, Visit visit)
{
    if (s.row > TILE || s.column > TILE)
        return;
    const float *upper = &memory.logits[s.row][s.column];
    const float *lower = &memory.logits[s.row + 1][s.column];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        int y = 2 * s.y + 1 + i / 2;
        int x = 2 * s.x + 1 + i % 2;
        if (y < 0 || y >= 2 * s.height || x < 0 || x >= 2 * s.width)
            continue;
        float down = later_share(s.y, s.height, i / 2);
        float across = later_share(s.x, s.width, i % 2);
        float logit = (1 - down) * ((1 - across) * upper[0] + across * upper[1]) +
                      down * ((1 - across) * lower[0] + across * lower[1]);
        visit(sigmoid(logit), is_target(own, x, y), down, across);
    }
}

/* The gradient by this thread's logit; zero in the ring. False if the whole tile's is too small for a float
 * sum to feel, as it is far from a trained mask. */
static __device__ __forceinline__ bool logit_gradient(const positive &own, const spot &s, tile_memory &memory,
                                                      mask_activations &a, float *by_logit)
{
    share_logits(own, s, memory, a);
    float by_corner[4] = {};
    visit_scores(own, s, memory, [&](float score, bool target, float down, float across) {
        float gradient = (own.by_score * score + (target ? own.by_target : 0)) * score * (1 - score);
        for (int corner = 0; corner < 4; corner++)
            by_corner[corner] +=
                gradient * (corner / 2 ? down : 1 - down) * (corner % 2 ? across : 1 - across);
    });
    for (int corner = 0; corner < 4; corner++)
        memory.by_corner[corner][s.row][s.column] = by_corner[corner];
    __syncthreads();
    *by_logit = 0;
    for (int corner = 0; s.inner && corner < 4; corner++)
        *by_logit += memory.by_corner[corner][s.row - corner / 2][s.column - corner % 2];
    return __syncthreads_or(!(fabsf(*by_logit) <= -1e-10F * own.by_target));
}

static __device__ __forceinline__ void hidden_gradients(const float *kernel, const mask_activations &a,
                                                        float by_logit, mask_activations &by)
{
#pragma unroll
    for (int o = 0; o < CD_HIDDEN; o++)
        by.second[o] = a.second[o] > 0 ? by_logit * kernel[CD_WEIGHTS_3 + o] : 0;
#pragma unroll
    for (int i = 0; i < CD_HIDDEN; i++) {
        float sum = 0;
#pragma unroll
        for (int o = 0; o < CD_HIDDEN; o++)
            sum += kernel[CD_WEIGHTS_2 + o * CD_HIDDEN + i] * by.second[o];
        by.first[i] = a.first[i] > 0 ? sum : 0;
    }
}

/* ---- By positive ---- */

/* Each parameter's gradient is the product of two of these rows, summed over the pixels. */
enum {
    ROW_INPUTS = 0,
    ROW_FIRST = ROW_INPUTS + CD_MASK_INPUTS,
    ROW_SECOND = ROW_FIRST + CD_HIDDEN,
    ROW_BY_FIRST = ROW_SECOND + CD_HIDDEN,
    ROW_BY_SECOND = ROW_BY_FIRST + CD_HIDDEN,
    ROW_BY_LOGIT = ROW_BY_SECOND + CD_HIDDEN,
    ROW_ONES,
    ROWS
};

struct row_pair {
    int by, of;
};

static __device__ row_pair rows_of_parameter(int k)
{
    if (k < CD_WEIGHTS_2)
        return {ROW_BY_FIRST + k / CD_MASK_INPUTS, ROW_INPUTS + k % CD_MASK_INPUTS};
    if (k < CD_WEIGHTS_3)
        return {ROW_BY_SECOND + (k - CD_WEIGHTS_2) / CD_HIDDEN, ROW_FIRST + (k - CD_WEIGHTS_2) % CD_HIDDEN};
    if (k < CD_BIASES_1)
        return {ROW_BY_LOGIT, ROW_SECOND + k - CD_WEIGHTS_3};
    return {ROW_BY_FIRST + k - CD_BIASES_1, ROW_ONES}; /* the biases lie in the order of their rows */
}

static __device__ __forceinline__ void measure_dice(const loss_problem &p, int number, positive &own,
                                                    tile_memory &memory)
{
    float overlap = 0, sizes = 0;
    for (int tile = 0; tile < tile_count(own.window); tile++) {
        spot s = spot_in(p.head.mask_features, own.image, own.window, tile_of(own.window, tile));
        mask_activations a;
        share_logits(own, s, memory, a);
        if ((s.row > 0 || s.y < 0) && (s.column > 0 || s.x < 0)) /* else they are the last tile's */
            visit_scores(own, s, memory, [&](float score, bool target, float, float) {
                overlap += target ? score : 0;
                sizes += score * score + target;
            });
    }
    overlap = block_sum(overlap);
    sizes = block_sum(sizes) + 2 * CD_DICE_EPSILON;
    float scale = CD_MASK_LOSS_WEIGHT * loss_scale(p) / (float)p.work.counts->all_masks;
    own.by_score = scale * 4 * overlap / (sizes * sizes);
    own.by_target = scale * -2 / sizes;
    if (threadIdx.x == 0) {
        p.work.dice[3 * number] = 1 - 2 * overlap / sizes;
        p.work.dice[3 * number + 1] = own.by_score;
        p.work.dice[3 * number + 2] = own.by_target;
        p.work.windows[number] = own.window;
    }
}

static __device__ __forceinline__ void share_rows(float (*rows)[TILE_PIXELS], const spot &s,
                                                  const float *kernel, const mask_activations &a,
                                                  float by_logit)
{
    mask_activations by;
    hidden_gradients(kernel, a, by_logit, by);
    if (s.row >= 1 && s.row <= TILE && s.column >= 1 && s.column <= TILE) {
        int pixel = (s.row - 1) * TILE + s.column - 1;
#pragma unroll
        for (int i = 0; i < CD_MASK_INPUTS; i++)
            rows[ROW_INPUTS + i][pixel] = a.inputs[i];
#pragma unroll
        for (int i = 0; i < CD_HIDDEN; i++) {
            rows[ROW_FIRST + i][pixel] = a.first[i];
            rows[ROW_SECOND + i][pixel] = a.second[i];
            rows[ROW_BY_FIRST + i][pixel] = by.first[i];
            rows[ROW_BY_SECOND + i][pixel] = by.second[i];
        }
        rows[ROW_BY_LOGIT][pixel] = by_logit;
        rows[ROW_ONES][pixel] = 1;
    }
    __syncthreads();
}

static __global__ void __launch_bounds__(THREADS)
    dice_by_positive(IN_PLACE loss_problem p, IN_PLACE cd_head gradients)
{
    __shared__ tile_memory memory;
    __shared__ __align__(16) float rows[ROWS][TILE_PIXELS];
    bool has_parameter = threadIdx.x < CD_KERNEL_FLOATS;
    row_pair pair = rows_of_parameter(has_parameter ? threadIdx.x : 0);
    for (int number = blockIdx.x; number < p.work.counts->masks; number += gridDim.x) {
        positive own = take_positive(p, number, memory);
        measure_dice(p, number, own, memory);
        float sum = 0, by_logit;
        for (int tile = 0; tile < tile_count(own.window); tile++) {
            spot s = spot_in(p.head.mask_features, own.image, own.window, tile_of(own.window, tile));
            mask_activations a;
            if (!logit_gradient(own, s, memory, a, &by_logit))
                continue;
            share_rows(rows, s, memory.kernel, a, by_logit);
            for (int i = 0; has_parameter && i < TILE_PIXELS / 4; i++) {
                float4 by = ((const float4 *)rows[pair.by])[i], of = ((const float4 *)rows[pair.of])[i];
                sum += by.x * of.x + by.y * of.y + by.z * of.z + by.w * of.w;
            }
        }
        if (has_parameter)
            set_element(gradients.kernels[own.prior.level], prior_row(p.head, own.image, own.prior),
                        threadIdx.x, sum);
    }
}

/* ---- By tile ---- */

/* The grid is tiles, shares of the positives, and images. */
static __global__ void __launch_bounds__(THREADS) dice_by_tile(IN_PLACE loss_problem p)
{
    __shared__ tile_memory memory;
    const cd_tensor &features = p.head.mask_features;
    int image = blockIdx.z;
    cp_rect map = {0, 0, features.width, features.height};
    cp_rect tile = tile_of(map, blockIdx.x);
    float8 sum = {};
    for (int number = p.work.first_of[image] + blockIdx.y; number < p.work.first_of[image + 1];
         number += gridDim.y) {
        cp_rect window = p.work.windows[number];
        if (window.x2 <= tile.x1 || window.x1 >= tile.x2 || window.y2 <= tile.y1 || window.y1 >= tile.y2)
            continue;
        positive own = take_positive(p, number, memory);
        spot s = spot_in(features, image, window, tile);
        own.by_score = p.work.dice[3 * number + 1];
        own.by_target = p.work.dice[3 * number + 2];
        mask_activations a, by;
        float by_logit;
        if (!logit_gradient(own, s, memory, a, &by_logit))
            continue;
        hidden_gradients(memory.kernel, a, by_logit, by);
#pragma unroll
        for (int o = 0; o < CD_HIDDEN; o++)
            FOR_LANES (lane)
                sum.at[lane] += memory.kernel[CD_WEIGHTS_1 + o * CD_MASK_INPUTS + 2 + lane] * by.first[o];
    }
    spot s = spot_in(features, image, map, tile);
    float8 *plane = (float8 *)p.work.by_features + blockIdx.y * rows_of(features);
    if (s.inner)
        plane[row_at(features, image, s.y * s.width + s.x)] = sum;
}

static __global__ void add_shares(const float *shares, int count, cd_tensor gradient)
{
    FOR_EACH (i, rows_of(gradient)) {
        float8 sum = {};
        for (int share = 0; share < count; share++) {
            float8 more = load(shares, share * rows_of(gradient) + i);
            FOR_LANES (lane)
                sum.at[lane] += more.at[lane];
        }
        store(gradient, i, sum);
    }
}

void cd_cuda_mask_loss(cd_device *device, const loss_problem &p, const cd_head &gradients)
{
    int shares = cd_gpu_mask_shares(p.images);
    for (const cd_tensor &kernels : gradients.kernels)
        cd_cuda_zero(device, kernels.data, cd_tensor_bytes(kernels));
    LAUNCH_FOR_EACH(device, dice_by_positive, (size_t)p.images * p.priors * THREADS, p, gradients);
    cp_rect map = {0, 0, p.head.mask_features.width, p.head.mask_features.height};
    LAUNCH(device, dice_by_tile, dim3(tile_count(map), shares, p.images), THREADS, p);
    LAUNCH_FOR_EACH(device, add_shares, rows_of(p.head.mask_features), p.work.by_features, shares,
                    gradients.mask_features);
}
