/* Radix selections of the lowest ranks among more items than one block should read. The grid's y and z tell
 * the selections apart. A launch counts one digit for all of them, and those after a limit is complete have
 * nothing to do.
 *
 * Each block makes its `Ranks` from the kernel's `Ranks::problem`. That has `count()` items, of which
 * `wanted()` are to be taken, and gives item i's rank, or NO_RANK, when it is called with i. */
#ifndef CD_CUDA_GRID_SELECT_CUH
#define CD_CUDA_GRID_SELECT_CUH

#include "select.cuh"

static inline __device__ cd_radix_pass *passes_of_block(cd_radix_pass *all)
{
    return all + (blockIdx.z * gridDim.y + blockIdx.y) * CD_RADIX_DIGITS;
}

/* With `digits` of the limit chosen. Every block finds it from the last launch's histogram, and the first
 * leaves it for the next launch. */
static inline __device__ cd_radix_selection selection_after(cd_radix_pass *passes, int wanted, int digits)
{
    cd_radix_selection selection = {0, wanted};
    if (digits > 0)
        selection = passes[digits - 1].selection;
    if (digits > 0 && selection.wanted)
        selection = choose_digit(selection, digits - 1, passes[digits - 1].bins);
    if (digits < CD_RADIX_DIGITS && blockIdx.x == 0 && threadIdx.x == 0)
        passes[digits].selection = selection;
    return selection;
}

template <typename Ranks>
static __global__ void __launch_bounds__(THREADS)
    count_rank_digits(IN_PLACE typename Ranks::problem problem, cd_radix_pass *all, int digit)
{
    __shared__ int bins[CD_RADIX_BINS];
    Ranks ranks(problem);
    cd_radix_pass *passes = passes_of_block(all);
    cd_radix_selection selection = selection_after(passes, ranks.wanted(), digit);
    if (!selection.wanted)
        return;
    count_digits(selection, digit, ranks.count(), ranks, bins);
    for (int bin = threadIdx.x; bin < CD_RADIX_BINS; bin += blockDim.x)
        if (bins[bin])
            atomicAdd(&passes[digit].bins[bin], bins[bin]);
}

/* The grid's x, for so many items. Each block also clears and adds a histogram, so a thread takes several. */
inline int blocks_to_select(const cd_device *device, size_t items)
{
    return blocks_for(device, items / 4);
}

/* `passes` is [z, y, digit], and starts as zeros. */
template <typename Ranks>
static void select_in_grid(cd_device *device, dim3 grid, const typename Ranks::problem &problem,
                           cd_radix_pass *passes)
{
    for (int digit = 0; digit < CD_RADIX_DIGITS; digit++)
        LAUNCH(device, count_rank_digits<Ranks>, grid, THREADS, problem, passes, digit);
}

/* In a later kernel with the same y and z, by all of a block's threads. Calls `visit(rank)` for the block's
 * part of the items that were taken. */
template <typename Ranks, typename Visit>
static __device__ void visit_selected(const Ranks &ranks, cd_radix_pass *passes, Visit visit)
{
    rank limit = selection_after(passes_of_block(passes), ranks.wanted(), CD_RADIX_DIGITS).limit;
    if (!ranks.wanted())
        return;
    FOR_EACH (i, ranks.count()) {
        rank ranked = ranks(i);
        if (ranked <= limit)
            visit(ranked);
    }
}

#endif
