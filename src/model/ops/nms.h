/* Detections, and how one suppresses another. */
#ifndef CD_MODEL_OPS_NMS_H
#define CD_MODEL_OPS_NMS_H

#include "model/graph/call.h"
#include "model/ops/box_math.h"

typedef enum { CD_NMS, CD_SOFT_NMS } cd_suppression;

struct cd_detect_options {
    float score_threshold, iou_threshold;
    cd_suppression suppression;
    int candidates, max_detections;
    int width, height; /* boxes are clipped to these */
};

typedef struct {
    float box[4]; /* x1, y1, x2, y2; of a rotated box, before it is turned about its centre */
    float score;
    int label;
    int prior; /* what the family makes its mask from */
    int level;
    float angle; /* clockwise, in radians; 0 unless the graph's boxes are rotated */
} cd_scored_box;

/* False if nothing is left of it. */
CP_ANYWHERE bool cd_clip_box(cd_scored_box *found, const cd_detect_options *options)
{
    for (int side = 0; side < 4; side++) {
        float limit = (float)(side % 2 ? options->height : options->width);
        found->box[side] = CP_CLAMP(found->box[side], 0, limit);
    }
    return found->box[2] > found->box[0] && found->box[3] > found->box[1];
}

/* Linear soft-NMS multiplies the other's score by 1 - IoU. */
CP_ANYWHERE bool cd_survives(cd_scored_box *other, const cd_scored_box *winner,
                             const cd_detect_options *options)
{
    const float least_score = 1e-3F; /* MMCV's default for soft-NMS */
    float iou = other->label == winner->label ? cd_iou(other->box, winner->box) : 0;
    if (!(iou > options->iou_threshold))
        return true;
    other->score *= 1 - iou;
    return options->suppression == CD_SOFT_NMS && other->score >= least_score;
}

#endif
