/* MaxIoUAssigner without its matrix of instances by anchors. Each instance visits only the anchors that it
 * overlaps, and makes each a claim. An anchor keeps its highest, so the order of the instances does not
 * matter.
 *
 * MMDetection's rules are these. An anchor goes to the instance with the highest IoU, the first among equals.
 * It is positive from one threshold, negative below another, and gets no loss between them. In low-quality
 * matching, an instance also takes all the anchors that have its own best IoU, and the last instance wins.
 * There is one difference: an instance that overlaps no anchor takes none, where MMDetection gives it all. */
#ifndef CD_MODEL_OPS_MAX_IOU_H
#define CD_MODEL_OPS_MAX_IOU_H

#include <string.h>

#include "base/memory.h"
#include "base/rect.h"
#include "base/rotated_box.h"
#include "cocoprep.h"
#include "model/ops/anchors.h"

typedef struct {
    float positive_iou, negative_iou; /* the first is above 0, and no lower than the second */
    bool matches_low_quality;
    float least_iou; /* of a low-quality match */
    bool has_border; /* anchors that reach further out of the sample than that are left out altogether */
    float border;
} cd_max_iou_settings;

/* ---- Claims. An anchor starts with 0. Instances are numbered through the batch. ---- */

typedef unsigned long long cd_claim;

/* What an anchor is, if it is no instance's. */
enum { CD_NEGATIVE = -1, CD_NEITHER = -2 };

/* The bits of positive floats are in the order of their values. */
CP_ANYWHERE cd_claim cd_claim_by_iou(float iou, int instance)
{
    uint32_t bits;
    memcpy(&bits, &iou, sizeof bits);
    return (cd_claim)bits << 32 | ~(uint32_t)instance;
}

CP_ANYWHERE cd_claim cd_low_quality_claim(int instance)
{
    return 1ULL << 63 | (uint32_t)instance;
}

CP_ANYWHERE int cd_instance_of_claim(cd_claim claim, const cd_max_iou_settings *settings)
{
    if (claim >> 63)
        return (int)(uint32_t)claim;
    uint32_t bits = (uint32_t)(claim >> 32);
    float iou;
    memcpy(&iou, &bits, sizeof iou);
    if (iou >= settings->positive_iou)
        return (int)~(uint32_t)claim;
    return iou < settings->negative_iou ? CD_NEGATIVE : CD_NEITHER;
}

/* ---- Which anchors to visit ---- */

/* The cells of a level that lie on a sample, once that is padded to a multiple of 32. The others are only
 * there for a larger sample of the batch, and get no loss. */
CP_ANYWHERE cp_rect cd_cells_on_sample(const cd_pyramid *pyramid, int level, const cp_batch *batch, int image)
{
    int stride = pyramid->strides[level];
    int height = cp_divide_up(cp_divide_up(batch->sizes[2 * image], 32) * 32, stride);
    int width = cp_divide_up(cp_divide_up(batch->sizes[2 * image + 1], 32) * 32, stride);
    cp_rect cells = {0, 0, CP_MIN(width, pyramid->widths[level]), CP_MIN(height, pyramid->heights[level])};
    return cells;
}

/* The cells on the sample whose anchor of one shape keeps within the border. It may be empty. */
CP_ANYWHERE cp_rect cd_usable_cells(const cd_max_iou_settings *settings, const cd_pyramid *pyramid, int level,
                                    const float sides[2], const cp_batch *batch, int image)
{
    cp_rect cells = cd_cells_on_sample(pyramid, level, batch, image);
    if (!settings->has_border)
        return cells;
    double stride = pyramid->strides[level];
    double reach_x = 0.5 * stride * sides[0] - settings->border;
    double reach_y = 0.5 * stride * sides[1] - settings->border;
    cells.x1 = CP_MAX(cp_ceil(reach_x / stride), 0);
    cells.y1 = CP_MAX(cp_ceil(reach_y / stride), 0);
    cells.x2 = CP_MIN(cp_ceil((batch->sizes[2 * image + 1] - reach_x) / stride), cells.x2);
    cells.y2 = CP_MIN(cp_ceil((batch->sizes[2 * image] - reach_y) / stride), cells.y2);
    return cells;
}

/* What anchors are compared with: the instance's box or, if it is taken as rotated, the box around that. */
CP_ANYWHERE void cd_box_for_anchors(const cp_batch *batch, int instance, bool rotated, float box[4])
{
    if (rotated)
        cp_enclosing_box(batch->rotated_boxes + 5 * (size_t)instance, box);
    else
        memcpy(box, batch->boxes + 4 * (size_t)instance, 4 * sizeof *box);
}

/* Those among `cells` whose anchor of one shape may have an IoU of at least `least` with the box. It errs on
 * the wide side, and may be empty. */
CP_ANYWHERE cp_rect cd_cells_near(const float box[4], const float sides[2], int stride, float least,
                                  cp_rect cells)
{
    float anchor[2] = {sides[0] * (float)stride, sides[1] * (float)stride};
    float most[2] = {CP_MIN(anchor[0], box[2] - box[0]), CP_MIN(anchor[1], box[3] - box[1])};
    /* IoU = overlap / (both areas - overlap), less a margin for rounding */
    float needed = 0.999F * least * (cd_area(box) + anchor[0] * anchor[1]) / (1 + least);
    cp_rect near = {0, 0, 0, 0};
    if (!(most[0] > 0 && most[1] > 0 && most[0] * most[1] >= needed))
        return near;
    float reach_x = anchor[0] / 2 - needed / most[1] + 0.01F;
    float reach_y = anchor[1] / 2 - needed / most[0] + 0.01F;
    near.x1 = CP_MAX((int)ceilf((box[0] - reach_x) / (float)stride), cells.x1);
    near.y1 = CP_MAX((int)ceilf((box[1] - reach_y) / (float)stride), cells.y1);
    near.x2 = CP_MIN((int)floorf((box[2] + reach_x) / (float)stride) + 1, cells.x2);
    near.y2 = CP_MIN((int)floorf((box[3] + reach_y) / (float)stride) + 1, cells.y2);
    return near;
}

CP_ANYWHERE float cd_anchor_iou(const float box[4], const float sides[2], int stride, int column, int row)
{
    float anchor[4];
    cd_anchor_box(sides, stride, column * stride, row * stride, anchor);
    return cd_iou(box, anchor);
}

/* With the anchor of one shape that is nearest to the box's centre: a lower bound on the box's best IoU. */
CP_ANYWHERE float cd_central_iou(const float box[4], const float sides[2], int stride, cp_rect cells)
{
    if (cells.x1 >= cells.x2 || cells.y1 >= cells.y2)
        return 0;
    int column = (int)((box[0] + box[2]) / (float)(2 * stride) + 0.5F);
    int row = (int)((box[1] + box[3]) / (float)(2 * stride) + 0.5F);
    return cd_anchor_iou(box, sides, stride, CP_CLAMP(column, cells.x1, cells.x2 - 1),
                         CP_CLAMP(row, cells.y1, cells.y2 - 1));
}

/* ---- Its memory on a GPU ---- */

typedef struct {
    cd_claim *claims; /* for each anchor of the batch */
    int *positives;   /* for each image */
    int *is_matched;  /* for each instance: whether it has a positive */
    int *matched;     /* the number of those */
    size_t bytes;     /* from the claims to the end, which each call clears */
} cd_gpu_max_iou_work;

/* For the call's batch, with so many anchors in each image. */
static inline void cd_carve_gpu_max_iou(cd_gpu_max_iou_work *work, cp_carver *carver, const cd_call *call,
                                        size_t anchors)
{
    size_t images = (size_t)call->in[0].batch;
    size_t start = carver->used;
    CP_CARVE(carver, work->claims, cp_size_mul(images, anchors));
    CP_CARVE(carver, work->positives, images);
    CP_CARVE(carver, work->is_matched, call->capacity->instances);
    CP_CARVE(carver, work->matched, 1);
    work->bytes = carver->used - start;
}

#endif
