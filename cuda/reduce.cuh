/* Work that a warp or a block does together. All of its threads must make these calls, and all get the
 * result.
 */
#ifndef CD_CUDA_REDUCE_CUH
#define CD_CUDA_REDUCE_CUH

#include "kernel.cuh"

#define ALL_LANES 0xffffffffU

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

/* The sum over the threads before this one. */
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

/* ---- Selection. A rank orders items by a value and then by their index, so no two are equal. ---- */

typedef unsigned long long rank;
#define NO_RANK (~(rank)0)

static inline __device__ rank rank_of_bits(unsigned bits, int index)
{
    return (rank)bits << 32 | (unsigned)index;
}

static inline __device__ rank rank_of(float value, int index)
{
    unsigned bits = __float_as_uint(value);
    return rank_of_bits(bits >> 31 ? ~bits : bits | 1U << 31, index);
}

static inline __device__ float ranked_value(rank ranked)
{
    unsigned bits = (unsigned)(ranked >> 32);
    return __uint_as_float(bits >> 31 ? bits & ~(1U << 31) : ~bits);
}

static inline __device__ int ranked_index(rank ranked)
{
    return (int)(unsigned)ranked;
}

static inline __device__ rank block_lowest(rank own)
{
    return block_reduce(own, [](rank a, rank b) { return a < b ? a : b; });
}

/* For a few: visits the `wanted` lowest ranks in order. Only the last winner has to search its items again.
 */
template <typename Rank, typename Visit>
static __device__ void visit_lowest(int count, int wanted, Rank rank_at, Visit visit)
{
    rank own = 0, floor = 0;
    for (int taken = 0; taken < wanted; taken++) {
        if (taken == 0 || own < floor) {
            own = NO_RANK;
            for (int i = threadIdx.x; i < count; i += blockDim.x) {
                rank ranked = rank_at(i);
                own = ranked >= floor && ranked < own ? ranked : own;
            }
        }
        rank lowest = block_lowest(own);
        if (lowest == NO_RANK)
            return;
        visit(lowest);
        floor = lowest + 1;
    }
}

/* For many: a limit that exactly the `wanted` lowest ranks, or all of fewer, do not exceed. It is found a
 * byte at a time, from the top. */
template <typename Rank> static __device__ rank limit_of_lowest(int count, int wanted, Rank rank_at)
{
    enum { BINS = 256 };
    __shared__ int bins[BINS];
    rank limit = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
        for (int bin = threadIdx.x; bin < BINS; bin += blockDim.x)
            bins[bin] = 0;
        __syncthreads();
        for (int i = threadIdx.x; i < count; i += blockDim.x) {
            rank ranked = rank_at(i);
            if (ranked != NO_RANK && (ranked ^ limit) >> shift < BINS)
                atomicAdd(&bins[ranked >> shift & (BINS - 1)], 1);
        }
        __syncthreads();
        int bin = 0;
        for (; bin < BINS - 1 && bins[bin] < wanted; bin++)
            wanted -= bins[bin];
        bool takes_all = bins[bin] <= wanted;
        __syncthreads();
        limit |= (rank)bin << shift;
        if (takes_all)
            return min(limit | (((rank)1 << shift) - 1), NO_RANK - 1);
    }
    return limit;
}

#endif
