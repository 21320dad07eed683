/* The losses of one prediction, with their gradients, as MMDetection defines them. */
#ifndef CD_MODEL_OPS_LOSS_MATH_H
#define CD_MODEL_OPS_LOSS_MATH_H

#include <stdbool.h>

#include "model/ops/box_math.h"

#define CD_DICE_EPSILON 5e-6F

CP_ANYWHERE float cd_sigmoid(float logit)
{
    return 1 / (1 + expf(-logit));
}

CP_ANYWHERE float cd_binary_cross_entropy(float logit, bool target, float *gradient)
{
    float away = target ? -logit : logit;
    float small = expf(-fabsf(away));
    float miss = (away >= 0 ? 1 : small) / (1 + small);
    *gradient = target ? -miss : miss;
    return CP_MAX(away, 0) + log1pf(small);
}

/* Quality focal loss: BCE(score, target) (score - target)^2, where score = sigmoid(logit). */
CP_ANYWHERE float cd_focal_loss(float logit, float target, float *gradient)
{
    float small = expf(-fabsf(logit));
    float score = (logit >= 0 ? 1 : small) / (1 + small);
    float entropy = fmaxf(logit, 0) - logit * target + log1pf(small);
    float gap = score - target;
    *gradient = gap * (gap * gap + 2 * entropy * score * (1 - score));
    return entropy * gap * gap;
}

/* -weight miss^gamma log(1 - miss), where miss is the score's distance from its target of 1 or 0, and the
 * weight is alpha or 1 - alpha. */
CP_ANYWHERE float cd_binary_focal_loss(float logit, bool is_own, float gamma, float alpha, float *gradient)
{
    float away = is_own ? -logit : logit;
    float small = expf(-fabsf(away));
    float miss = (away >= 0 ? 1 : small) / (1 + small);
    float entropy = CP_MAX(away, 0) + log1pf(small);
    float weight = (is_own ? alpha : 1 - alpha) * (gamma == 2 ? miss * miss : powf(miss, gamma));
    float slope = weight * (miss + gamma * (1 - miss) * entropy);
    *gradient = is_own ? -slope : slope;
    return weight * entropy;
}

/* gap^2 / (2 beta) within beta of zero, and |gap| - beta / 2 beyond. */
CP_ANYWHERE float cd_smooth_l1_loss(float gap, float beta, float *gradient)
{
    float size = fabsf(gap);
    if (size < beta) {
        *gradient = gap / beta;
        return 0.5F * size * size / beta;
    }
    *gradient = (float)((gap > 0) - (gap < 0));
    return size - 0.5F * beta;
}

/* 1 - GIoU = 2 - overlap / union - union / hull, and its gradient by the sides of `box`. */
CP_ANYWHERE float cd_giou_loss(const float box[4], const float target[4], float gradient[4])
{
    float own[2], inner[2], outer[2];
    for (int axis = 0; axis < 2; axis++) {
        own[axis] = box[axis + 2] - box[axis];
        inner[axis] = fmaxf(fminf(box[axis + 2], target[axis + 2]) - fmaxf(box[axis], target[axis]), 0);
        outer[axis] = fmaxf(box[axis + 2], target[axis + 2]) - fminf(box[axis], target[axis]);
    }
    float overlap = inner[0] * inner[1];
    float hull = fmaxf(outer[0] * outer[1], CD_AREA_EPSILON);
    float both = fmaxf(cd_area(box) + cd_area(target) - overlap, CD_AREA_EPSILON);
    float by_both = overlap / (both * both) - 1 / hull;
    float by_overlap = -1 / both - by_both;
    float by_hull = both / (hull * hull);
    for (int side = 0; side < 4; side++) {
        int axis = side % 2;
        float outwards = side < 2 ? -1.0F : 1.0F;
        float beyond = outwards * (box[side] - target[side]);
        float bounds_hull = beyond > 0 ? 1 : beyond == 0 ? 0.5F : 0; /* PyTorch splits a tie */
        float through_overlap = inner[axis] > 0 ? (1 - bounds_hull) * by_overlap * inner[!axis] : 0;
        gradient[side] =
            outwards * (by_both * own[!axis] + through_overlap + bounds_hull * by_hull * outer[!axis]);
    }
    return 2 - overlap / both - both / hull;
}

#endif
