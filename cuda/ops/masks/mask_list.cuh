/* From a block's grid of logits to a mask's runs in the list of model/ops/mask_runs.h. The block counts the
 * runs, reserves room for them, and writes them if they fit. */
#ifndef CD_CUDA_OPS_MASKS_MASK_LIST_CUH
#define CD_CUDA_OPS_MASKS_MASK_LIST_CUH

#include "reduce.cuh"

extern "C" {
#include "model/ops/gpu_masks.h"
}

/* Sends the call's requests and empties its list. Returns the number of blocks to launch. */
inline int begin_masks(cd_device *device, const cd_call *call, const cd_gpu_mask_work &work)
{
    cd_cuda_send(device, work.requests, call->mask_requests, call->mask_count * sizeof *work.requests);
    cd_cuda_zero(device, cd_list_count(call->out), sizeof(int));
    return CP_MIN(call->mask_count, work.grid_count);
}

static inline __device__ cd_logit_grid grid_of_block(const cd_gpu_mask_work &work, const cd_tensor &sides)
{
    return cd_logit_grid_in(work.grids + blockIdx.x * work.grid_bytes, sides);
}

/* Each thread has consecutive columns, so that the runs come out in order. */
static inline __device__ void list_runs(const cd_logit_grid &grid, const cd_mask_frame &frame, cd_tensor list,
                                        int number, int masks)
{
    __shared__ cd_mask_place place;
    share own = share_of(max(frame.within.x2 - frame.within.x1, 0));
    int count = 0;
    for (int x = own.first; x < own.end && count <= CD_MOST_RUNS; x++)
        count += cd_column_runs(&grid, &frame, frame.within.x1 + x, NULL);
    int total;
    int before = block_offset(count, &total);
    if (threadIdx.x == 0) {
        place.count = min(total, CD_MOST_RUNS + 1);
        place.first = atomicAdd(cd_list_count(list), place.count);
        cd_mask_places(list)[number] = place;
    }
    __syncthreads();
    if (!count || !cd_is_listed(place))
        return;
    cd_run *runs = cd_mask_runs(list, masks) + place.first + before;
    for (int x = own.first; x < own.end; x++)
        runs += cd_column_runs(&grid, &frame, frame.within.x1 + x, runs);
}

/* By the whole block, after a barrier that follows the logits of those `cells`. */
static inline __device__ void list_mask(const cd_logit_grid &grid, cp_rect cells, const cd_mask_frame &frame,
                                        cd_tensor list, int number, int masks)
{
    for (int x = cells.x1 + threadIdx.x; x < cells.x2; x += blockDim.x)
        cd_find_column_span(&grid, cells, x, frame.threshold);
    __syncthreads();
    list_runs(grid, frame, list, number, masks);
}

#endif
