/* Detections' masks, for a batch of one: the logits that each one's prior's kernel gives on the mask
 * features, and then the runs in which their bilinear upsampling is over the threshold. */
#ifndef CD_MODEL_OPS_RTMDET_MASK_H
#define CD_MODEL_OPS_RTMDET_MASK_H

#include "model/ops/gpu_masks.h"
#include "model/ops/rtmdet/head.h"

/* ---- Its memory on a GPU ---- */

/* Divides the scratch, which may be NULL, and returns the bytes that it takes. */
static inline size_t cd_carve_gpu_rtmdet_mask(cd_gpu_mask_work *work, const cd_call *call, void *scratch)
{
    cd_call largest = cd_shaped_call(call->capacity, call->node_number, call->capacity->predicting, false);
    return cd_carve_gpu_mask_work(work, largest.in[CD_LEVELS], CD_MOST_MASKS, scratch);
}

#endif
