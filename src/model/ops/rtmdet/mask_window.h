/* The part of the mask features that one positive's dice loss covers. The loss treats it as a whole map, so
 * the bilinear doubling repeats the window's edge cells. */
#ifndef CD_MODEL_OPS_RTMDET_MASK_WINDOW_H
#define CD_MODEL_OPS_RTMDET_MASK_WINDOW_H

#include "base/rect.h"
#include "model/ops/losses.h"
#include "model/ops/rtmdet/head.h"

/* In cells of the mask features. Sides are rounded up so that a window is a whole number of 8-float vectors,
 * as a whole map is. */
enum { CD_LEAST_WINDOW_MARGIN = 2, CD_WINDOW_WIDTH_STEP = 4, CD_WINDOW_HEIGHT_STEP = 2 };

/* Widens the cells from `*first` to before `*end` by a quarter of their number on each side, since the errors
 * of a predicted box grow with its size. `length` is the map's, and a multiple of `step`. */
CP_ANYWHERE void cd_add_window_margin(int *first, int *end, int step, int length)
{
    int margin = CP_MAX((*end - *first) / 4, (int)CD_LEAST_WINDOW_MARGIN);
    int low = CP_CLAMP(*first - margin, 0, length - 1);
    int high = CP_CLAMP(*end + margin, low + 1, length);
    int side = cp_divide_up(high - low, step) * step;
    int spare = side - (high - low);
    *first = CP_CLAMP(low - spare / 2, 0, length - side);
    *end = *first + side;
}

/* It holds the instance's box and every pixel of its target mask. */
CP_ANYWHERE cp_rect cd_mask_window(cd_mask_loss kind, const cd_head *head, const cp_batch *batch,
                                   int instance)
{
    int width = head->mask_features.width;
    int height = head->mask_features.height;
    if (kind == CD_MASK_LOSS_WHOLE) {
        cp_rect whole = {0, 0, width, height};
        return whole;
    }
    const float *box = batch->boxes + 4 * (size_t)instance;
    const int32_t *target = batch->mask_rects + 4 * (size_t)instance; /* two of its pixels to a cell */
    float stride = (float)head->mask_stride;
    int first[2], end[2];
    for (int axis = 0; axis < 2; axis++) {
        float length = (float)(axis ? height : width);
        first[axis] = (int)floorf(CP_CLAMP(box[axis] / stride, 0, length));
        end[axis] = (int)ceilf(CP_CLAMP(box[axis + 2] / stride, 0, length));
        if (target[2] > 0 && target[3] > 0) {
            first[axis] = CP_MIN(first[axis], target[axis] / 2);
            end[axis] = CP_MAX(end[axis], cp_divide_up(target[axis] + target[axis + 2], 2));
        }
    }
    cd_add_window_margin(&first[0], &end[0], CD_WINDOW_WIDTH_STEP, width);
    cd_add_window_margin(&first[1], &end[1], CD_WINDOW_HEIGHT_STEP, height);
    cp_rect window = {first[0], first[1], end[0], end[1]};
    return window;
}

#endif
