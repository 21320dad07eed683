/* The assigner, the sampler and the two losses of a region proposal network. With N the anchors that are
 * sampled in all ranks' images:
 *
 *   loss_rpn_cls  = (class_weight / N) sum over those of the binary cross-entropy
 *   loss_rpn_bbox = (box_weight / N) sum over the positives and their deltas of smooth L1(delta - target)
 *
 * A rotated instance is assigned by the upright box around it. A candidate's number is its anchor's. */
#ifndef CD_MODEL_OPS_RPN_LOSS_H
#define CD_MODEL_OPS_RPN_LOSS_H

#include "model/ops/gpu_select.h"
#include "model/ops/gpu_sums.h"
#include "model/ops/loss_math.h"
#include "model/ops/max_iou.h"
#include "model/ops/rois/rpn.h"
#include "model/ops/rois/sampler.h"

typedef struct {
    cd_rpn_coder coder;
    cd_max_iou_settings assigner;
    cd_sampler_settings sampler;
    float beta; /* below which the L1 loss is smoothed; may be 0 */
    float class_weight, box_weight;
} cd_rpn_loss_settings;

enum { CD_RPN_LOSS_CLS, CD_RPN_LOSS_BBOX };

/* ---- Its memory on a GPU ---- */

typedef struct {
    cd_gpu_max_iou_work assigner;
    uint8_t *kinds;        /* [image, anchor]: the cd_sample_kind of each */
    cd_radix_pass *passes; /* [image, kind, digit] */
    int *negatives;        /* for each image, before sampling */
    size_t counting_bytes; /* of those two, which each call clears */
    int most_blocks;       /* for each image and kind */
    cd_gpu_loss_sums sums;
} cd_gpu_rpn_loss_work;

/* Divides the scratch, which may be NULL, and returns the bytes that it takes. */
static inline size_t cd_carve_gpu_rpn_loss(cd_gpu_rpn_loss_work *work, const cd_call *call, void *scratch)
{
    const cd_rpn_loss_settings *settings = (const cd_rpn_loss_settings *)call->node->settings;
    cd_pyramid pyramid = cd_pyramid_of(call, cd_rpn_levels(call));
    size_t anchors = (size_t)cd_pyramid_cells(&pyramid) * (size_t)settings->coder.anchors.shapes;
    size_t images = (size_t)call->in[0].batch;
    size_t selections = images * CD_SAMPLE_KINDS;
    size_t blocks = CP_MAX(selections, (size_t)CD_GPU_PARTS);
    cp_carver carver = {(char *)scratch, 0, true};
    CP_CARVE(&carver, work->passes, selections * CD_RADIX_DIGITS);
    CP_CARVE(&carver, work->negatives, images);
    work->counting_bytes = carver.used;
    cd_carve_gpu_max_iou(&work->assigner, &carver, call, anchors);
    CP_CARVE(&carver, work->kinds, cp_size_mul(images, anchors));
    cd_carve_gpu_loss_sums(&work->sums, &carver, blocks);
    work->most_blocks = (int)(blocks / selections);
    return carver.used;
}

#endif
