/* RetinaNet's assigner and its two losses, in memory that follows the anchors and never the instances. With N
 * the sum over all ranks' images of their positives, each counted as at least 1:
 *
 *   loss_cls  = (class_weight / N) sum over positives, negatives and classes of the focal loss
 *   loss_bbox = (box_weight / N) sum over positives and their four deltas of |delta - target|
 *
 * A negative whose centre lies in an ignore region gets no loss. */
#ifndef CD_MODEL_OPS_RETINA_LOSS_H
#define CD_MODEL_OPS_RETINA_LOSS_H

#include "model/ops/gpu_sums.h"
#include "model/ops/loss_math.h"
#include "model/ops/losses.h"
#include "model/ops/max_iou.h"
#include "model/ops/retina/head.h"

typedef struct {
    cd_anchors anchors;
    cd_max_iou_settings assigner;
    float gamma, alpha; /* of the focal loss */
    float beta;         /* below which the L1 loss is smoothed; may be 0 */
    float class_weight, box_weight;
} cd_retina_loss_settings;

enum { CD_RETINA_LOSS_CLS, CD_RETINA_LOSS_BBOX };

/* Of the batch's map of ignore regions. */
enum { CD_RETINA_IGNORE_STRIDE = 4 };

/* Whether the cell's anchors get a loss as negatives. */
CP_ANYWHERE bool cd_cell_is_background(const cd_pyramid *pyramid, cd_cell cell, const cp_batch *batch,
                                       int image)
{
    cp_rect on_sample = cd_cells_on_sample(pyramid, cell.level, batch, image);
    if (cell.x >= on_sample.x2 * cell.stride || cell.y >= on_sample.y2 * cell.stride)
        return false;
    int x = CP_MIN(cell.x / CD_RETINA_IGNORE_STRIDE, batch->mask_width - 1);
    int y = CP_MIN(cell.y / CD_RETINA_IGNORE_STRIDE, batch->mask_height - 1);
    size_t row = (size_t)image * (size_t)batch->mask_height + (size_t)y;
    return x < 0 || y < 0 || !batch->ignore[row * (size_t)batch->mask_width + (size_t)x];
}

/* ---- Its memory on a GPU ---- */

typedef struct {
    cd_gpu_max_iou_work assigner;
    cd_gpu_loss_sums sums;
} cd_gpu_retina_loss_work;

/* Divides the scratch, which may be NULL, and returns the bytes that it takes. */
static inline size_t cd_carve_gpu_retina_loss(cd_gpu_retina_loss_work *work, const cd_call *call,
                                              void *scratch)
{
    const cd_retina_loss_settings *settings = (const cd_retina_loss_settings *)call->node->settings;
    cd_pyramid pyramid = cd_pyramid_of(call, cd_retina_levels(call));
    size_t anchors = (size_t)cd_pyramid_cells(&pyramid) * (size_t)settings->anchors.shapes;
    cp_carver carver = {(char *)scratch, 0, true};
    cd_carve_gpu_max_iou(&work->assigner, &carver, call, anchors);
    cd_carve_gpu_loss_sums(&work->sums, &carver, CD_GPU_PARTS);
    return carver.used;
}

#endif
