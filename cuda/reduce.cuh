/* Reductions and scans over a warp or a block. All its threads must call them, and all get the result. */
#ifndef CD_CUDA_REDUCE_CUH
#define CD_CUDA_REDUCE_CUH

#include "kernel.cuh"

#define ALL_LANES 0xffffffffU

/* As FOR_EACH, with a whole warp for each item. */
#define FOR_EACH_BY_WARP(i, count)                                            \
    for (int i = (blockIdx.x * blockDim.x + threadIdx.x) / WARP; i < (count); \
         i += gridDim.x * blockDim.x / WARP)

template <typename T, typename Join> static __device__ T warp_reduce(T value, Join join)
{
    for (int distance = WARP / 2; distance; distance /= 2)
        value = join(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

template <typename T> static __device__ T warp_sum(T value)
{
    return warp_reduce(value, [](T a, T b) { return a + b; });
}

static inline __device__ float warp_highest(float own)
{
    return warp_reduce(own, [](float a, float b) { return fmaxf(a, b); });
}

template <typename T, typename Join> static __device__ T block_reduce(T value, Join join)
{
    __shared__ T of_warp[MOST_THREADS / WARP];
    value = warp_reduce(value, join);
    if (threadIdx.x % WARP == 0)
        of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; warp++)
        value = join(value, of_warp[warp]);
    __syncthreads();
    return value;
}

template <typename T> static __device__ T block_sum(T value)
{
    return block_reduce(value, [](T a, T b) { return a + b; });
}

static inline __device__ double block_sum_of(const double *values, unsigned count)
{
    double sum = 0;
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
        sum += values[i];
    return block_sum(sum);
}

/* An exclusive prefix sum: that of the threads before this one. */
static inline __device__ int block_offset(int own, int *total)
{
    __shared__ int of_warp[MOST_THREADS / WARP];
    int through = own;
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        int before = __shfl_up_sync(ALL_LANES, through, distance);
        through += threadIdx.x % WARP >= distance ? before : 0;
    }
    if (threadIdx.x % WARP == WARP - 1)
        of_warp[threadIdx.x / WARP] = through;
    __syncthreads();
    *total = 0;
    for (unsigned warp = 0; warp < blockDim.x / WARP; warp++) {
        through += warp < threadIdx.x / WARP ? of_warp[warp] : 0;
        *total += of_warp[warp];
    }
    __syncthreads();
    return through - own;
}

/* This thread's consecutive share of so many items. */
struct share {
    int first, end;
};

static inline __device__ share share_of(int count)
{
    int each = cp_divide_up(count, blockDim.x);
    int first = min((int)threadIdx.x * each, count);
    return {first, min(first + each, count)};
}

#endif
