/* From levels [images, height, width, C] to bins [RoIs, side, side, C]. With w(bin, pixel) the sum of the
 * bilinear weights that a bin's samples give a pixel:
 *
 *   out[bin]    = sum over the pixels of w(bin, pixel) in[pixel] / samples
 *   d in[pixel] = sum over the RoIs and their bins of w(bin, pixel) d out[bin] / samples
 *
 * Both passes gather. Backward, a block takes a tile of a level and lists the RoIs that reach it, and each
 * pixel visits only the samples near it. So there are no atomics, and the sums are in the order of the RoIs.
 */
#include "ops/rois/placement.cuh"
#include "reduce.cuh"
#include "taps.cuh"

/* Backward, the levels and the bins are their gradients. */
struct align_problem {
    cd_tensor list, bins;
    cd_tensor levels[CD_MAX_LEVELS];
    const cd_gpu_placed_roi *placed;
};

static align_problem problem_of(cd_device *device, const cd_call *call, const cd_tensor *inputs,
                                const cd_tensor &bins)
{
    align_problem p = {};
    p.list = call->in[0];
    p.bins = bins;
    memcpy(p.levels, inputs + 1, (call->node->input_count - 1) * sizeof *inputs);
    p.placed = cd_cuda_place_rois(device, call);
    return p;
}

/* ---- Forward ---- */

static __device__ float8 mean_of_bin(const cd_roi_grid &grid, const cd_tensor &map, int image, place bin)
{
    float8 sum = {};
    for (int j = 0; j < grid.samples[1]; j++) {
        float across = cd_sample_offset(&grid, 1, bin.y, j);
        for (int i = 0; i < grid.samples[0]; i++) {
            float along = cd_sample_offset(&grid, 0, bin.x, i);
            cd_taps rows = cd_taps_at(cd_grid_y(&grid, along, across), map.height);
            cd_taps columns = cd_taps_at(cd_grid_x(&grid, along, across), map.width);
            add_taps(sum, map, image, rows, columns, bin.block);
        }
    }
    float share = 1 / (float)cd_samples_in_bin(&grid);
    FOR_LANES (lane)
        sum.at[lane] *= share;
    return sum;
}

static __global__ void __launch_bounds__(THREADS) align_rois(IN_PLACE align_problem p)
{
    FOR_EACH (i, vectors_of(p.bins)) {
        place bin = place_of(p.bins, i);
        int number = bin.image;
        float8 mean = {};
        if (number < *cd_list_count(p.list)) {
            cd_gpu_placed_roi placed = p.placed[number];
            mean = mean_of_bin(placed.grid, p.levels[placed.level], cd_rois_of(p.list)[number].image, bin);
        }
        store(p.bins, i, mean);
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    align_problem p = problem_of(device, call, call->in, call->out);
    LAUNCH_FOR_EACH(device, align_rois, vectors_of(p.bins), p);
}

/* ---- Backward. The grid's x is the tile, its y a slice of the channels, and its z the image. ---- */

/* Finding a weight costs more than using it, so each thread uses it for several vectors. */
enum { TILE_WIDTH = 8, TILE_HEIGHT = 4, VECTORS_OF_THREAD = 4 };
enum { THREADS_OF_PIXEL = THREADS / (TILE_WIDTH * TILE_HEIGHT) };
enum { VECTORS_OF_SLICE = THREADS_OF_PIXEL * VECTORS_OF_THREAD };

struct tile {
    int level, left, top;
};

static __host__ __device__ int tiles_of(const cd_tensor &map)
{
    return cp_divide_up(map.width, TILE_WIDTH) * cp_divide_up(map.height, TILE_HEIGHT);
}

/* The coarsest level comes first, since its tiles meet the most RoIs and so take the longest. */
static __device__ tile tile_of_block(const align_problem &p)
{
    int number = gridDim.x - 1 - blockIdx.x;
    int level = 0;
    while (number >= tiles_of(p.levels[level]))
        number -= tiles_of(p.levels[level++]);
    int across = cp_divide_up(p.levels[level].width, TILE_WIDTH);
    return {level, number % across * TILE_WIDTH, number / across * TILE_HEIGHT};
}

static __device__ bool reaches(const cd_gpu_placed_roi &placed, int left, int top, int width, int height)
{
    return placed.reach[0] <= (float)(left + width - 1) && placed.reach[2] >= (float)left &&
           placed.reach[1] <= (float)(top + height - 1) && placed.reach[3] >= (float)top;
}

/* Along one axis of a RoI's frame: the samples within `reach` of a position, numbered through the bins. If
 * the RoI has no length, the infinite quotients give all its samples or none. */
static __device__ span samples_near(const cd_roi_grid &grid, int axis, int side, float position, float reach)
{
    float count = (float)(side * grid.samples[axis]);
    float spacing = grid.bin[axis] / (float)grid.samples[axis];
    float first = ceilf((position - reach - grid.start[axis]) / spacing - 0.5F);
    float end = floorf((position + reach - grid.start[axis]) / spacing + 0.5F);
    return {(int)fminf(fmaxf(first, 0), count), (int)fmaxf(fminf(end, count), 0)};
}

/* The part of those in one bin, numbered within it. */
static __device__ span within_bin(span near, int bin, int samples)
{
    return {max(near.first - bin * samples, 0), min(near.end - bin * samples, samples)};
}

/* w(bin, pixel), from the samples that can add to it. */
static __device__ float weight_of_bin(const cd_roi_grid &grid, place bin, span near_along, span near_across,
                                      const cd_tensor &map, place pixel)
{
    span columns = within_bin(near_along, bin.x, grid.samples[0]);
    span rows = within_bin(near_across, bin.y, grid.samples[1]);
    float weight = 0;
    for (int j = rows.first; j < rows.end; j++) {
        float across = cd_sample_offset(&grid, 1, bin.y, j);
        for (int i = columns.first; i < columns.end; i++) {
            float along = cd_sample_offset(&grid, 0, bin.x, i);
            weight += weight_on(cd_taps_at(cd_grid_y(&grid, along, across), map.height), pixel.y) *
                      weight_on(cd_taps_at(cd_grid_x(&grid, along, across), map.width), pixel.x);
        }
    }
    return weight;
}

/* The thread's vectors are `pixel.block`, and those THREADS_OF_PIXEL apart after it. */
static __device__ void gather_from_roi(const align_problem &p, int number, const cd_tensor &map, place pixel,
                                       float8 (&sums)[VECTORS_OF_THREAD])
{
    cd_roi_grid grid = p.placed[number].grid;
    if (!grid.samples[0] || !grid.samples[1])
        return;
    float dx = (float)pixel.x - grid.center[0];
    float dy = (float)pixel.y - grid.center[1];
    float reach = SAMPLE_REACH * (fabsf(grid.cosine) + fabsf(grid.sine));
    span along = samples_near(grid, 0, p.bins.width, dx * grid.cosine + dy * grid.sine, reach);
    span across = samples_near(grid, 1, p.bins.height, dy * grid.cosine - dx * grid.sine, reach);
    float share = 1 / (float)cd_samples_in_bin(&grid);
    for (int y = across.first / grid.samples[1]; y * grid.samples[1] < across.end; y++) {
        for (int x = along.first / grid.samples[0]; x * grid.samples[0] < along.end; x++) {
            float weight = share * weight_of_bin(grid, {number, y, x, 0}, along, across, map, pixel);
#pragma unroll
            for (int k = 0; k < VECTORS_OF_THREAD; k++) {
                int block = pixel.block + k * THREADS_OF_PIXEL;
                if (block < cd_blocks(map.channels))
                    add_weighted(sums[k], p.bins, {number, y, x, block}, weight);
            }
        }
    }
}

/* By the block. Lists those of the next THREADS RoIs that reach the tile, in order, and returns how many. */
static __device__ int list_rois_on_tile(const align_problem &p, tile own, int first, int end, int *listed)
{
    int number = first + threadIdx.x;
    bool is_on_tile = number < end && p.placed[number].level == own.level &&
                      reaches(p.placed[number], own.left, own.top, TILE_WIDTH, TILE_HEIGHT);
    if (!__syncthreads_or(is_on_tile))
        return 0;
    int count;
    int before = block_offset(is_on_tile, &count);
    if (is_on_tile)
        listed[before] = number;
    __syncthreads();
    return count;
}

/* `accumulated` has a bit for each level whose gradient is added to. */
static __global__ void __launch_bounds__(THREADS)
    gather_from_rois(IN_PLACE align_problem p, unsigned accumulated)
{
    __shared__ int listed[THREADS];
    tile own = tile_of_block(p);
    const cd_tensor &map = p.levels[own.level];
    int in_tile = threadIdx.x / THREADS_OF_PIXEL;
    int first_block = blockIdx.y * VECTORS_OF_SLICE + threadIdx.x % THREADS_OF_PIXEL;
    place pixel = {(int)blockIdx.z, own.top + in_tile / TILE_WIDTH, own.left + in_tile % TILE_WIDTH,
                   first_block};
    bool has_work = pixel.x < map.width && pixel.y < map.height && first_block < cd_blocks(map.channels);

    float8 sums[VECTORS_OF_THREAD] = {};
    bool is_reached = false;
    int end = cd_first_roi_of_image(p.list, pixel.image + 1);
    for (int first = cd_first_roi_of_image(p.list, pixel.image); first < end; first += THREADS) {
        int count = list_rois_on_tile(p, own, first, end, listed);
        for (int i = 0; has_work && i < count; i++) {
            if (!reaches(p.placed[listed[i]], pixel.x, pixel.y, 1, 1))
                continue;
            gather_from_roi(p, listed[i], map, pixel, sums);
            is_reached = true;
        }
    }

    bool accumulates = accumulated >> own.level & 1;
    if (!has_work || (accumulates && !is_reached))
        return;
#pragma unroll
    for (int k = 0; k < VECTORS_OF_THREAD; k++) {
        pixel.block = first_block + k * THREADS_OF_PIXEL;
        if (pixel.block < cd_blocks(map.channels))
            store_gradient(map, index_of(map, pixel), sums[k], accumulates);
    }
}

static void backward(cd_device *device, const cd_call *call)
{
    align_problem p = problem_of(device, call, call->in_gradient, call->out_gradient);
    int tiles = 0;
    for (int level = 0; level < call->node->input_count - 1; level++)
        tiles += tiles_of(p.levels[level]);
    dim3 grid(tiles, cp_divide_up(cd_blocks(p.bins.channels), VECTORS_OF_SLICE), p.levels[0].batch);
    LAUNCH(device, gather_from_rois, grid, THREADS, p, call->accumulated_inputs >> 1);
}

const cd_kernel cd_cuda_roi_align = {
    .operation = "roi_align", .forward = forward, .backward = backward, .accumulates = true};
