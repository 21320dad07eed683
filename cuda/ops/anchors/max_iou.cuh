/* Assigns a batch's anchors by the rules in model/ops/max_iou.h. */
#ifndef CD_CUDA_OPS_ANCHORS_MAX_IOU_CUH
#define CD_CUDA_OPS_ANCHORS_MAX_IOU_CUH

#include "kernel.cuh"

extern "C" {
#include "model/ops/max_iou.h"
}

struct anchor_assignment {
    cd_max_iou_settings settings;
    cd_anchors anchors;
    cd_pyramid pyramid;
    const cp_batch *batch; /* on the device */
    int images;
    bool rotated; /* instances are taken by the boxes around their rotated ones */
    cd_gpu_max_iou_work work;
};

/* The outputs of a head with anchors, or their gradients. */
struct anchor_outputs {
    cd_tensor scores[CD_MAX_LEVELS], deltas[CD_MAX_LEVELS];
};

/* From the scores of each level, and then the deltas of each. */
inline anchor_outputs anchor_outputs_of(const cd_tensor *tensors, int levels)
{
    anchor_outputs outputs = {};
    memcpy(outputs.scores, tensors, levels * sizeof *tensors);
    memcpy(outputs.deltas, tensors + levels, levels * sizeof *tensors);
    return outputs;
}

/* For a call whose first inputs are its levels. */
inline anchor_assignment assignment_of(const cd_device *device, const cd_call *call, int levels,
                                       const cd_max_iou_settings &settings, const cd_anchors &anchors,
                                       const cd_gpu_max_iou_work &work)
{
    anchor_assignment assignment = {};
    assignment.settings = settings;
    assignment.anchors = anchors;
    assignment.pyramid = cd_pyramid_of(call, levels);
    assignment.batch = &device->layout.step->batch;
    assignment.images = call->in[0].batch;
    assignment.work = work;
    return assignment;
}

/* Fills the work. */
void cd_cuda_assign_anchors(cd_device *device, const anchor_assignment &assignment);

/* The claims of a cell's anchors. `pixel` counts within the level. */
static inline __device__ cd_claim *claims_at(const anchor_assignment &a, int image, int level, int pixel)
{
    int cell = image * cd_pyramid_cells(&a.pyramid) + a.pyramid.first_cells[level] + pixel;
    return a.work.claims + cell * a.anchors.shapes;
}

static inline __device__ cp_rect usable_cells(const anchor_assignment &a, int image, int level, int shape)
{
    return cd_usable_cells(&a.settings, &a.pyramid, level, a.anchors.sides[shape], a.batch, image);
}

#endif
