/* From a region proposal network's outputs to each image's RoIs, best first: each level's highest logits are
 * decoded, and NMS runs within each level. Rotated boxes suppress one another by the upright boxes around
 * them. Among equal logits the earlier anchor comes first. */
#ifndef CD_MODEL_OPS_PROPOSALS_H
#define CD_MODEL_OPS_PROPOSALS_H

#include "model/ops/rois/rpn.h"

typedef struct {
    cd_rpn_coder coder;
    int candidates; /* of each level, before NMS */
    int most;       /* of an image, after it */
    float iou_threshold;
} cd_proposals_settings;

#endif
