/* An upper bound on the IoU of a detection with any of a group of true objects, which lets matching pass over
 * the whole group. */
#ifndef CP_COCO_IOU_BOUND_H
#define CP_COCO_IOU_BOUND_H

#include "base/affine.h"
#include "coco/column_mask.h"

/* No IoU below this matches, so a bound that falls below it is refined no further. */
#define CP_LOWEST_THRESHOLD 0.5

typedef struct {
    double low, high;
} cp_interval;

/* What all the boxes, or all the masks, of a group keep within. Arrays are for x and y. */
typedef struct {
    cp_interval reach[2], area;
    bool crowds, instances; /* whether it has any */

    /* Of masks: their median columns and rows, and the most pixels that one has on either side of its own. */
    int first_median[2], last_median[2];
    int64_t most_before[2], most_after[2];
    cp_band band;
} cp_envelope;

/* `box` is x, y, width and height. */
cp_envelope cp_box_envelope(const double box[4], bool crowd);
cp_envelope cp_mask_envelope(const cp_mask_profile *profile, bool crowd);

/* A rotated box reaches only as far as its centre, unless it is a crowd: see cp_rotated_iou_bound. */
cp_envelope cp_rotated_envelope(const float box[5], bool crowd);

cp_envelope cp_join_envelopes(const cp_envelope *a, const cp_envelope *b);

/* COCO's IoU with the envelope of one box. */
double cp_box_iou(const double box[4], const cp_envelope *other);

double cp_box_iou_bound(const double box[4], const cp_envelope *group);
double cp_mask_iou_bound(const cp_mask_profile *profile, const cp_envelope *group);

/* `along` is the cosine and the sine of the box's angle. */
double cp_rotated_iou_bound(const float box[5], cp_point along, const cp_envelope *group);

#endif
