/* Top-k selection. A rank orders items by a value and then by their index, so no two are equal. */
#ifndef CD_CUDA_SELECT_CUH
#define CD_CUDA_SELECT_CUH

#include "model/ops/gpu_select.h"
#include "reduce.cuh"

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

static inline __device__ rank warp_lowest(rank own)
{
    return warp_reduce(own, [](rank a, rank b) { return a < b ? a : b; });
}

static inline __device__ rank block_lowest(rank own)
{
    return block_reduce(own, [](rank a, rank b) { return a < b ? a : b; });
}

/* ---- For k up to 32: a sorted list in each warp ---- */

/* A warp keeps a sorted list, with one rank in each lane's `kept`. This merges the lanes' `offered` into its
 * first `wanted` places. */
static inline __device__ rank keep_lowest(rank kept, rank offered, int wanted)
{
    for (;;) {
        rank worst = __shfl_sync(ALL_LANES, kept, wanted - 1);
        if (!__any_sync(ALL_LANES, offered < worst))
            return kept;
        rank best = warp_lowest(offered);
        rank before = __shfl_up_sync(ALL_LANES, kept, 1);
        if (best < kept)
            kept = threadIdx.x % WARP && best < before ? before : best;
        if (best == offered)
            offered = NO_RANK;
    }
}

/* By a block of THREADS. Fills the shared `lowest` with the `wanted` lowest ranks in order, and NO_RANK where
 * there are fewer. Each rank is computed once. */
template <typename Rank>
static __device__ void find_lowest(int count, int wanted, Rank rank_at, rank lowest[WARP])
{
    __shared__ rank lists[THREADS / WARP][WARP];
    int lane = threadIdx.x % WARP;
    rank kept = NO_RANK;
    for (int i = threadIdx.x; i - lane < count; i += THREADS)
        kept = keep_lowest(kept, i < count ? rank_at(i) : NO_RANK, wanted);
    __syncthreads();
    lists[threadIdx.x / WARP][lane] = kept;
    if (threadIdx.x < WARP)
        lowest[lane] = NO_RANK;
    __syncthreads();
    if (lane < wanted && kept != NO_RANK) {
        int lower = 0;
        for (const rank *list : lists)
            for (int i = 0; i < wanted; i++)
                lower += list[i] < kept;
        if (lower < wanted)
            lowest[lower] = kept;
    }
    __syncthreads();
}

/* ---- For any k: radix selection ---- */

static inline __device__ int shift_of_digit(int digit)
{
    return (CD_RADIX_DIGITS - 1 - digit) * CD_RADIX_BITS;
}

/* Fills the shared `bins` from this block's part of the items, among those that have the limit's digits. */
template <typename Rank>
static __device__ void count_digits(cd_radix_selection selection, int digit, int count, Rank rank_at,
                                    int *bins)
{
    int shift = shift_of_digit(digit);
    for (int bin = threadIdx.x; bin < CD_RADIX_BINS; bin += blockDim.x)
        bins[bin] = 0;
    __syncthreads();
    FOR_EACH (i, count) {
        rank ranked = rank_at(i);
        if (ranked != NO_RANK && (ranked ^ selection.limit) >> shift < CD_RADIX_BINS)
            atomicAdd(&bins[ranked >> shift & (CD_RADIX_BINS - 1)], 1);
    }
    __syncthreads();
}

/* By a block. Gives the limit its digit, from the histogram of all the items. */
static inline __device__ cd_radix_selection choose_digit(cd_radix_selection selection, int digit,
                                                         const int *bins)
{
    __shared__ cd_radix_selection chosen;
    share own = share_of(CD_RADIX_BINS);
    int in_share = 0;
    for (int bin = own.first; bin < own.end; bin++)
        in_share += bins[bin];
    int total;
    int wanted = selection.wanted - block_offset(in_share, &total);
    if (digit == 0 && total <= selection.wanted)
        return {NO_RANK - 1, 0};
    for (int bin = own.first; bin < own.end && wanted > 0; bin++) {
        rank limit = selection.limit | (rank)bin << shift_of_digit(digit);
        rank lower_digits = ((rank)1 << shift_of_digit(digit)) - 1;
        if (wanted < bins[bin])
            chosen = {limit, wanted};
        else if (wanted == bins[bin])
            chosen = {limit | lower_digits, 0};
        wanted -= bins[bin];
    }
    __syncthreads();
    return chosen;
}

/* All the passes, in a grid of one block. `wanted` is at least 1. */
template <typename Rank> static __device__ rank limit_of_lowest(int count, int wanted, Rank rank_at)
{
    __shared__ int bins[CD_RADIX_BINS];
    cd_radix_selection selection = {0, wanted};
    for (int digit = 0; selection.wanted; digit++) {
        count_digits(selection, digit, count, rank_at, bins);
        selection = choose_digit(selection, digit, bins);
    }
    return selection.limit;
}

#endif
