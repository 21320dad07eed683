/* Assigns one image's anchors by the rules in ops/max_iou.h. */
#ifndef CD_MODEL_CPU_MAX_IOU_H
#define CD_MODEL_CPU_MAX_IOU_H

#include "model/ops/max_iou.h"

typedef struct {
    const cd_max_iou_settings *settings;
    const cd_anchors *anchors;
    const cd_pyramid *pyramid;
    const cp_batch *batch;
    int image;
    bool rotated;     /* the instances are taken as their rotated boxes */
    cd_claim *claims; /* for each of the image's anchors */
} cd_anchor_assignment;

/* Fills the claims, and returns the number of instances that are left with no anchor. */
int cd_assign_anchors(const cd_anchor_assignment *assignment);

#endif
