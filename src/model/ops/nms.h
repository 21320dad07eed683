/* Detections, and how one suppresses another. */
#ifndef CD_MODEL_OPS_NMS_H
#define CD_MODEL_OPS_NMS_H

#include "base/memory.h"
#include "base/rotated_box.h"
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
    return cd_clip_to_image(found->box, options->width, options->height);
}

CP_ANYWHERE void cd_rotated_box_of(const cd_scored_box *found, float box[5])
{
    for (int axis = 0; axis < 2; axis++) {
        box[axis] = (found->box[axis] + found->box[axis + 2]) / 2;
        box[axis + 2] = found->box[axis + 2] - found->box[axis];
    }
    box[4] = found->angle;
}

CP_ANYWHERE float cd_detection_iou(const cd_scored_box *a, const cd_scored_box *b)
{
    if (a->angle == 0 && b->angle == 0)
        return cd_iou(a->box, b->box);
    float first[5], second[5];
    cd_rotated_box_of(a, first);
    cd_rotated_box_of(b, second);
    return cp_rotated_iou(first, second);
}

/* `iou` is with a winner of the same label. Linear soft-NMS multiplies the score by 1 - IoU. */
CP_ANYWHERE bool cd_survives_overlap(cd_scored_box *other, float iou, const cd_detect_options *options)
{
    const float least_score = 1e-3F; /* MMCV's default for soft-NMS */
    if (!(iou > options->iou_threshold))
        return true;
    other->score *= 1 - iou;
    return options->suppression == CD_SOFT_NMS && other->score >= least_score;
}

CP_ANYWHERE bool cd_survives(cd_scored_box *other, const cd_scored_box *winner,
                             const cd_detect_options *options)
{
    float iou = other->label == winner->label ? cd_detection_iou(other, winner) : 0;
    return cd_survives_overlap(other, iou, options);
}

/* ---- Its memory on a GPU, where overlapping candidates are gathered into clusters ---- */

typedef struct {
    int candidates, members, clusters, winners;
} cd_gpu_nms_counts;

/* Each array has room for all the candidates, image after image. */
typedef struct {
    int images;
    size_t most_candidates;    /* of an image */
    cd_gpu_nms_counts *counts; /* for each image; the caller's */
    cd_scored_box *candidates;
    float *boxes; /* upright, four each; these two are copies that a warp reads at one go */
    int *labels;
    int *parents, *places;     /* in its cluster's tree, and among its members */
    int *sizes, *starts;       /* of a root's cluster */
    int *roots;                /* for each cluster */
    cd_scored_box *members;    /* the candidates, cluster by cluster */
    unsigned long long *ranks; /* of the winners */
} cd_gpu_nms_work;

static inline void cd_carve_gpu_nms(cd_gpu_nms_work *work, cp_carver *carver, int images,
                                    size_t most_candidates)
{
    size_t all = cp_size_mul((size_t)images, most_candidates);
    work->images = images;
    work->most_candidates = most_candidates;
    CP_CARVE(carver, work->candidates, all);
    CP_CARVE(carver, work->boxes, cp_size_mul(4, all));
    CP_CARVE(carver, work->labels, all);
    CP_CARVE(carver, work->parents, all);
    CP_CARVE(carver, work->places, all);
    CP_CARVE(carver, work->sizes, all);
    CP_CARVE(carver, work->starts, all);
    CP_CARVE(carver, work->roots, all);
    CP_CARVE(carver, work->members, all);
    CP_CARVE(carver, work->ranks, all);
}

#endif
