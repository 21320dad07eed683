/* Detections, and what one does to another. */
#ifndef CD_MODEL_OPS_NMS_H
#define CD_MODEL_OPS_NMS_H

#include <stdbool.h>

#include "model/ops/loss_math.h"

typedef enum { CD_NMS, CD_SOFT_NMS } cd_suppression;

typedef struct {
    float score_threshold, iou_threshold;
    cd_suppression suppression;
    int candidates, max_detections;
    int width, height; /* boxes are clipped to these */
} cd_detect_options;

typedef struct {
    float box[4], score;
    int label, prior;
} cd_scored_box;

/* False if nothing is left of it. */
CP_ANYWHERE bool cd_clip_box(cd_scored_box *found, const cd_detect_options *options)
{
    for (int side = 0; side < 4; side++)
        found->box[side] =
            CP_CLAMP(found->box[side], 0, (float)(side % 2 ? options->height : options->width));
    return found->box[2] > found->box[0] && found->box[3] > found->box[1];
}

/* Soft-NMS lowers the other's score. */
CP_ANYWHERE bool cd_survives(cd_scored_box *other, const cd_scored_box *winner,
                             const cd_detect_options *options)
{
    const float faintest = 1e-3F; /* MMCV's default for soft-NMS */
    float iou = other->label == winner->label ? cd_iou(other->box, winner->box) : 0;
    if (!(iou > options->iou_threshold))
        return true;
    other->score *= 1 - iou;
    return options->suppression == CD_SOFT_NMS && other->score >= faintest;
}

#endif
