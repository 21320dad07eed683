/* A box head's two losses, on a list of sampled RoIs. With N the RoIs of all ranks:
 *
 *   loss_cls  = (class_weight / N) sum over the RoIs of the softmax cross-entropy
 *   loss_bbox = (box_weight / N) sum over the positives and their deltas of smooth L1(delta - target)
 *
 * It also counts the positives. */
#ifndef CD_MODEL_OPS_ROI_BOX_LOSS_H
#define CD_MODEL_OPS_ROI_BOX_LOSS_H

#include "model/ops/loss_math.h"
#include "model/ops/losses.h"
#include "model/ops/rois/box_head.h"

typedef struct {
    cd_roi_coder coder;
    float beta; /* below which the L1 loss is smoothed; may be 0 */
    float class_weight, box_weight;
} cd_roi_box_loss_settings;

enum { CD_ROI_LOSS_CLS, CD_ROI_LOSS_BBOX };

#endif
