/* RTMDet-Ins's assigner and its three losses, fused so that memory follows the priors and never the
 * instances. With q the IoU of a positive's box with its instance's, and Q the sum of q over all ranks (at
 * least 1):
 *
 *   loss_cls  = (1 / Q) sum over priors and classes of QFL(score, q for a positive's own class, else 0)
 *   loss_bbox = (2 / Q) sum over positives of q (1 - GIoU)
 *   loss_mask = 2 mean over positives of 1 - 2 sum(p t) / (sum(p^2) + sum(t) + 2 epsilon)
 *
 * where t is the target mask, and p the sigmoid of the positive's logits after bilinear doubling. */
#ifndef CD_MODEL_OPS_RTMDET_LOSS_H
#define CD_MODEL_OPS_RTMDET_LOSS_H

#include "base/memory.h"
#include "model/ops/gpu_sums.h"
#include "model/ops/loss_math.h"
#include "model/ops/losses.h"
#include "model/ops/rtmdet/mask_window.h"

#define CD_BOX_LOSS_WEIGHT 2.0F
#define CD_MASK_LOSS_WEIGHT 2.0F

enum { CD_LOSS_CLS, CD_LOSS_BBOX, CD_LOSS_MASK };

/* Whether the prior lies on the sample rather than on the batch's padding. */
CP_ANYWHERE bool cd_prior_counts(const cp_batch *batch, int image, cd_prior prior)
{
    return prior.y < (float)batch->sizes[2 * image] && prior.x < (float)batch->sizes[2 * image + 1];
}

CP_ANYWHERE bool cd_prior_ignored(const cp_batch *batch, const cd_head *head, int image, cd_prior prior)
{
    int stride = head->mask_stride / 2;
    int x = CP_MIN((int)prior.x / stride, batch->mask_width - 1);
    int y = CP_MIN((int)prior.y / stride, batch->mask_height - 1);
    size_t row = (size_t)image * (size_t)batch->mask_height + (size_t)y;
    return x >= 0 && y >= 0 && batch->ignore[row * (size_t)batch->mask_width + (size_t)x];
}

/* For a prior that lies so many strides from an instance's centre. The other terms of a cost are never
 * negative, so this bounds it from below. */
CP_ANYWHERE float cd_center_cost(float distance)
{
    return powf(10, distance - 3);
}

/* DynamicSoftLabelAssigner's cost:
 *
 *   QFL(scores, IoU for the instance's class) - 3 log IoU + 10^(distance - 3)
 *
 * `background` is the sum of the prior's focal losses against zero. `logit` is for the instance's class. */
CP_ANYWHERE float cd_match_cost(float background, float logit, float iou, float distance)
{
    float unused;
    float classes = background - cd_focal_loss(logit, 0, &unused) + cd_focal_loss(logit, iou, &unused);
    return classes - 3 * logf(iou + 1e-7F) + cd_center_cost(distance);
}

/* ---- Its memory on a GPU ---- */

typedef struct {
    int contested; /* priors that several instances claim */
    int positives;
    int matched;                      /* instances that have a positive */
    int listed;                       /* positives whose instance has a mask */
    unsigned long long last_priority; /* of those that get a mask loss */
    int gradient_bound; /* a float's bits: the most that one of them adds to a feature's gradient */
} cd_loss_counts;

enum { CD_SHARED_IOUS, CD_SHARED_MASKS, CD_SHARED_SUMS };

/* Arrays are for every prior of the batch, unless they say otherwise. */
typedef struct {
    cd_loss_counts *counts;
    double *shared;    /* Q, and the number of mask losses; they are all-reduced */
    float *boxes;      /* four each, as predicted */
    float *background; /* the sum of its focal losses against zero */
    uint8_t *candidate;
    int *claims, *instance;
    float *iou;
    float *dice;                      /* 0 if it has no mask loss */
    int *matched;                     /* for each instance */
    int *contested, *positives;       /* lists of priors, in no order; the second has the `listed` */
    cp_rect *windows;                 /* for each of those; empty if it gets no mask loss */
    double *partial;                  /* three for each block */
    float *features;                  /* the mask features as float32 */
    unsigned long long *feature_sums; /* their gradient, in fixed point */
} cd_gpu_loss_work;

/* Divides the node's own memory for the largest batch, and returns its size. `own` may be NULL. */
static inline size_t cd_carve_gpu_loss_work(cd_gpu_loss_work *work, const cd_call *call, void *own)
{
    const cd_capacity *capacity = call->capacity;
    cd_call largest = cd_shaped_call(capacity, call->node_number, capacity->training, true);
    cd_head head = cd_head_of(largest.in, CD_BOX_OUTPUTS | CD_MASK_OUTPUTS);
    size_t priors = cp_size_mul((size_t)capacity->training.batch, (size_t)cd_head_priors(&head));
    size_t features = cd_tensor_elements(head.mask_features);

    cp_carver carver = {(char *)own, 0, false};
    CP_CARVE(&carver, work->counts, 1);
    CP_CARVE(&carver, work->shared, CD_SHARED_SUMS);
    CP_CARVE(&carver, work->boxes, 4 * priors);
    CP_CARVE(&carver, work->background, priors);
    CP_CARVE(&carver, work->candidate, priors);
    CP_CARVE(&carver, work->claims, priors);
    CP_CARVE(&carver, work->instance, priors);
    CP_CARVE(&carver, work->iou, priors);
    CP_CARVE(&carver, work->dice, priors);
    CP_CARVE(&carver, work->matched, capacity->instances);
    CP_CARVE(&carver, work->contested, priors);
    CP_CARVE(&carver, work->positives, priors);
    CP_CARVE(&carver, work->windows, priors);
    CP_CARVE(&carver, work->partial, 3 * CD_GPU_PARTS);
    CP_CARVE(&carver, work->features, features);
    CP_CARVE(&carver, work->feature_sums, features);
    return carver.used;
}

#endif
