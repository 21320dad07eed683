/* Where each RoI of RoIAlign lies in the pyramid. It is found once, for the many threads that need it. */
#ifndef CD_CUDA_OPS_ROIS_PLACEMENT_CUH
#define CD_CUDA_OPS_ROIS_PLACEMENT_CUH

#include "kernel.cuh"

extern "C" {
#include "model/ops/roi_align.h"
}

/* How far from a sample the centre of a pixel that it reads can be along an axis, with a margin for rounding.
 */
#define SAMPLE_REACH 1.01F

/* Returns one for each RoI of the call's list, in the scratch. */
const cd_gpu_placed_roi *cd_cuda_place_rois(cd_device *device, const cd_call *call);

#endif
