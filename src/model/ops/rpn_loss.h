/* The assigner, the sampler and the two losses of a region proposal network. With N the anchors that are
 * sampled in all ranks' images:
 *
 *   loss_rpn_cls  = (class_weight / N) sum over those of the binary cross-entropy
 *   loss_rpn_bbox = (box_weight / N) sum over the positives and their deltas of smooth L1(delta - target)
 *
 * A rotated instance is assigned by the upright box around it. A candidate's number is its anchor's. */
#ifndef CD_MODEL_OPS_RPN_LOSS_H
#define CD_MODEL_OPS_RPN_LOSS_H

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

#endif
