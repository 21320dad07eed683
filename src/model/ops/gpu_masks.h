/* A GPU's memory for a mask operation, in which a block of threads takes one mask at a time. */
#ifndef CD_MODEL_OPS_GPU_MASKS_H
#define CD_MODEL_OPS_GPU_MASKS_H

#include "model/ops/mask_runs.h"

typedef struct {
    cd_mask_request *requests;
    char *grids; /* of logits, one for each block */
    size_t grid_bytes;
    int grid_count;
} cd_gpu_mask_work;

/* Divides the scratch, which may be NULL, and returns the bytes that it takes. The grids have the sides of
 * `largest`, and are enough to fill a GPU unless they are very large. */
static inline size_t cd_carve_gpu_mask_work(cd_gpu_mask_work *work, cd_tensor largest, size_t most_masks,
                                            void *scratch)
{
    const size_t most_grids = 512, room = 16 * CP_MIB;
    work->grid_bytes = cp_size_align(cd_logit_grid_bytes(largest), 128);
    work->grid_count = (int)CP_CLAMP(room / work->grid_bytes, 1, CP_MIN(most_grids, most_masks));
    cp_carver carver = {(char *)scratch, 0, true};
    CP_CARVE(&carver, work->requests, most_masks);
    CP_CARVE(&carver, work->grids, cp_size_mul((size_t)work->grid_count, work->grid_bytes));
    return carver.used;
}

#endif
