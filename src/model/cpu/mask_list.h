/* Lists the runs of masks, which threads take one at a time. */
#ifndef CD_MODEL_CPU_MASK_LIST_H
#define CD_MODEL_CPU_MASK_LIST_H

#include "model/cpu/device.h"
#include "model/ops/mask_runs.h"

/* A thread's part of the scratch. */
typedef struct {
    cd_logit_grid grid;
    cd_run *held;
} cd_mask_work;

/* These are for grids with the map's sides. */
size_t cd_mask_scratch_bytes(const cd_call *call, cd_tensor map);
cd_mask_work cd_mask_work_of_thread(const cd_device *device, cd_tensor map);

/* Adds the mask in the work's grid to the call's list, as that of one of its requests. */
void cd_list_mask_runs(const cd_call *call, int number, const cd_mask_frame *frame, const cd_mask_work *work);

#endif
