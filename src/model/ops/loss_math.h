/* The losses and costs of one prediction, as MMDetection defines them. Boxes are x1, y1, x2, y2. */
#ifndef CD_MODEL_OPS_LOSS_MATH_H
#define CD_MODEL_OPS_LOSS_MATH_H

#include <math.h>

#include "base/random.h"

#define CD_BOX_LOSS_WEIGHT 2.0F
#define CD_MASK_LOSS_WEIGHT 2.0F
#define CD_DICE_EPSILON 5e-6F
#define CD_AREA_EPSILON 1e-6F
#define CD_NORM_EPSILON 1e-5F
#define CD_NORM_MOMENTUM 0.1F

CP_ANYWHERE float cd_sigmoid(float logit)
{
    return 1 / (1 + expf(-logit));
}

/* Quality focal loss: cross entropy times the squared gap to the target. */
CP_ANYWHERE float cd_focal_loss(float logit, float target, float *gradient)
{
    float small = expf(-fabsf(logit)), score = (logit >= 0 ? 1 : small) / (1 + small);
    float entropy = fmaxf(logit, 0) - logit * target + log1pf(small), gap = score - target;
    *gradient = gap * (gap * gap + 2 * entropy * score * (1 - score));
    return entropy * gap * gap;
}

CP_ANYWHERE float cd_area(const float box[4])
{
    return (box[2] - box[0]) * (box[3] - box[1]);
}

CP_ANYWHERE float cd_iou(const float a[4], const float b[4])
{
    float width = CP_MIN(a[2], b[2]) - CP_MAX(a[0], b[0]), height = CP_MIN(a[3], b[3]) - CP_MAX(a[1], b[1]);
    float overlap = CP_MAX(width, 0) * CP_MAX(height, 0), both = cd_area(a) + cd_area(b) - overlap;
    return overlap / CP_MAX(both, CD_AREA_EPSILON);
}

/* 1 - GIoU, and its gradient by the sides of `box`. */
CP_ANYWHERE float cd_giou_loss(const float box[4], const float target[4], float gradient[4])
{
    float own[2], inner[2], outer[2];
    for (int axis = 0; axis < 2; axis++) {
        own[axis] = box[axis + 2] - box[axis];
        inner[axis] = fmaxf(fminf(box[axis + 2], target[axis + 2]) - fmaxf(box[axis], target[axis]), 0);
        outer[axis] = fmaxf(box[axis + 2], target[axis + 2]) - fminf(box[axis], target[axis]);
    }
    float overlap = inner[0] * inner[1], hull = fmaxf(outer[0] * outer[1], CD_AREA_EPSILON);
    float both = fmaxf(cd_area(box) + cd_area(target) - overlap, CD_AREA_EPSILON);
    float by_both = overlap / (both * both) - 1 / hull, by_overlap = -1 / both - by_both,
          by_hull = both / (hull * hull);
    for (int side = 0; side < 4; side++) {
        int axis = side % 2;
        float outwards = side < 2 ? -1.0F : 1.0F, beyond = outwards * (box[side] - target[side]);
        float bounds_hull = beyond > 0 ? 1 : beyond == 0 ? 0.5F : 0; /* PyTorch splits a tie */
        float through_overlap = inner[axis] > 0 ? (1 - bounds_hull) * by_overlap * inner[!axis] : 0;
        gradient[side] =
            outwards * (by_both * own[!axis] + through_overlap + bounds_hull * by_hull * outer[!axis]);
    }
    return 2 - overlap / both - both / hull;
}

/* The assigner's cost of a prior that lies so many strides from an instance's centre. The rest of a cost is
 * never negative, so this bounds it from below. */
CP_ANYWHERE float cd_center_cost(float distance)
{
    return powf(10, distance - 3);
}

/* `background` is the sum of the prior's focal losses against zero, and `logit` that of the instance's class.
 */
CP_ANYWHERE float cd_match_cost(float background, float logit, float iou, float distance)
{
    float unused,
        classes = background - cd_focal_loss(logit, 0, &unused) + cd_focal_loss(logit, iou, &unused);
    return classes - 3 * logf(iou + 1e-7F) + cd_center_cost(distance);
}

/* When not all positives get a mask loss, those with the lowest priorities do. `index` is the prior's in the
 * batch.
 */
CP_ANYWHERE uint32_t cd_mask_priority(cp_random random, int index)
{
    return (uint32_t)cp_random_fork(random, (uint64_t)index).state;
}

#endif
