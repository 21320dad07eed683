/* Overlaps of upright boxes, which are x1, y1, x2, y2. */
#ifndef CD_MODEL_OPS_BOX_MATH_H
#define CD_MODEL_OPS_BOX_MATH_H

#include <math.h>
#include <stdbool.h>

#include "base/numbers.h"

#define CD_AREA_EPSILON 1e-6F

CP_ANYWHERE float cd_area(const float box[4])
{
    return (box[2] - box[0]) * (box[3] - box[1]);
}

CP_ANYWHERE float cd_iou(const float a[4], const float b[4])
{
    float width = CP_MIN(a[2], b[2]) - CP_MAX(a[0], b[0]);
    float height = CP_MIN(a[3], b[3]) - CP_MAX(a[1], b[1]);
    float overlap = CP_MAX(width, 0) * CP_MAX(height, 0);
    float both = cd_area(a) + cd_area(b) - overlap;
    return overlap / CP_MAX(both, CD_AREA_EPSILON);
}

/* False if nothing is left of it. A side that is not a number becomes 0. */
CP_ANYWHERE bool cd_clip_to_image(float box[4], int width, int height)
{
    for (int side = 0; side < 4; side++)
        box[side] = CP_CLAMP(box[side], 0, (float)(side % 2 ? height : width));
    return box[2] > box[0] && box[3] > box[1];
}

#endif
