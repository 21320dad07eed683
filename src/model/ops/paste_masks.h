/* Detections' masks, from the logits of one or several mask heads, which have a row for each request. The
 * mean of their sigmoids is stretched over the detection's box, with zeros around it, as by PyTorch's
 * grid_sample. The runs in which that is over the threshold are solved for, so no mask is ever made at the
 * image's size. */
#ifndef CD_MODEL_OPS_PASTE_MASKS_H
#define CD_MODEL_OPS_PASTE_MASKS_H

#include "model/ops/gpu_masks.h"
#include "model/ops/loss_math.h"

/* The sides of the grid of probabilities, which has a cell of zero on every side. */
CP_ANYWHERE cd_tensor cd_pasted_grid_shape(cd_tensor logits)
{
    logits.height += 2;
    logits.width += 2;
    return logits;
}

CP_ANYWHERE cp_axis cd_pasted_axis(cp_axis to_image, float first, float last, int side)
{
    double cell = ((double)last - first) / side;
    cp_axis axis = {to_image.scale * cell, cp_axis_apply(to_image, first - cell)};
    return axis;
}

/* The request's frame, for that grid. The request's own is for cells that are the network's pixels. */
CP_ANYWHERE cd_mask_frame cd_pasted_frame(const cd_mask_request *request, int side)
{
    const float *box = request->detection.box;
    cd_mask_frame frame = request->frame;
    cp_axis across = cd_pasted_axis(frame.to_image.x, box[0], box[2], side);
    frame.to_image.x = across;
    frame.to_image.y = cd_pasted_axis(frame.to_image.y, box[1], box[3], side);
    frame.to_cells.scale = 1 / across.scale;
    frame.to_cells.offset = -across.offset / across.scale;
    frame.threshold = cd_sigmoid(frame.threshold);
    cp_rect within = frame.within;
    frame.within.x1 = cp_floor(CP_CLAMP(across.offset, within.x1, within.x2));
    frame.within.x2 = cp_ceil(CP_CLAMP(cp_axis_apply(across, side + 2), frame.within.x1, within.x2));
    return frame;
}

/* Divides a GPU's scratch, which may be NULL, and returns the bytes that it takes. */
static inline size_t cd_carve_gpu_paste_masks(cd_gpu_mask_work *work, const cd_call *call, void *scratch)
{
    return cd_carve_gpu_mask_work(work, cd_pasted_grid_shape(call->in[0]), (size_t)call->in[0].batch,
                                  scratch);
}

#endif
