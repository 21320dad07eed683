/* Sums over pixels, for each channel, in two kernels: blocks leave partial sums in the scratch, and then a
 * warp for each channel adds those. A group is an image or a row of a filter, and has one or more series of
 * sums. */
#ifndef CD_CUDA_COLUMN_SUMS_CUH
#define CD_CUDA_COLUMN_SUMS_CUH

#include "reduce.cuh"

enum { SLICE = THREADS / CD_BLOCK }; /* the most vectors across that a block takes */

struct column_sums {
    float *partial;   /* [series, part, padded channel] */
    int rows, blocks; /* of a group */
    int parts, groups;

    dim3 grid() const
    {
        return dim3(parts, cp_divide_up(blocks, SLICE), groups);
    }

    /* For the second kernel, whose warps take one channel each. */
    dim3 total_grid(int series = 1) const
    {
        return dim3(blocks, series);
    }
};

inline column_sums plan_sums(const cd_device *device, const cd_tensor &tensor, bool by_image = false)
{
    int groups = by_image ? tensor.batch : 1;
    int rows = rows_of(tensor) / groups;
    int blocks = cd_blocks(tensor.channels);
    int rows_at_once = THREADS / CP_MIN(blocks, (int)SLICE);
    return {(float *)device->layout.scratch, rows, blocks,
            CP_CLAMP(rows / (4 * rows_at_once), 1, CP_MAX(CD_GPU_PARTS / groups, 1)), groups};
}

/* `add(row, block, sums)` adds one vector to each of the series. */
template <int SERIES, typename Add> static __device__ void sum_columns(const column_sums &plan, Add add)
{
    __shared__ float cells[THREADS][CD_BLOCK + 1];
    int first = blockIdx.y * SLICE;
    int width = min(plan.blocks - first, (int)SLICE);
    int height = THREADS / width;
    int thread = threadIdx.x;
    int line = thread / width;
    float8 sums[SERIES] = {};
    for (int row = blockIdx.x * height + line; line < height && row < plan.rows; row += plan.parts * height)
        add(row, first + thread % width, sums);
#pragma unroll
    for (int series = 0; series < SERIES; series++) {
        FOR_LANES (lane)
            cells[thread][lane] = sums[series].at[lane];
        __syncthreads();
        if (thread < width * CD_BLOCK) {
            float total = 0;
            for (int i = 0; i < height; i++)
                total += cells[i * width + thread / CD_BLOCK][thread % CD_BLOCK];
            int part = (blockIdx.z * SERIES + series) * plan.parts + blockIdx.x;
            plan.partial[(part * plan.blocks + first) * CD_BLOCK + thread] = total;
        }
        __syncthreads();
    }
}

static inline __device__ int warps_channel()
{
    return blockIdx.x * CD_BLOCK + threadIdx.x / WARP;
}

static inline __device__ bool leads_warp()
{
    return threadIdx.x % WARP == 0;
}

static inline __device__ float column_total(const column_sums &plan, int series)
{
    float sum = 0;
    for (int part = threadIdx.x % WARP; part < plan.parts; part += WARP)
        sum += plan.partial[(series * plan.parts + part) * plan.blocks * CD_BLOCK + warps_channel()];
    return warp_sum(sum);
}

#endif
