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

/* DynamicSoftLabelAssigner's cost = QFL(scores, IoU for the instance's class) - 3 log IoU + 10^(distance -
 * 3). `background` is the sum of the prior's focal losses against zero, and `logit` is the instance's
 * class's. */
CP_ANYWHERE float cd_match_cost(float background, float logit, float iou, float distance)
{
    float unused;
    float classes = background - cd_focal_loss(logit, 0, &unused) + cd_focal_loss(logit, iou, &unused);
    return classes - 3 * logf(iou + 1e-7F) + cd_center_cost(distance);
}

/* ---- Its memory on a GPU ---- */

typedef struct {
    float per_iou; /* 1 / Q */
    int masks;     /* the positives that have a mask loss */
    int all_masks; /* those of every rank; at least 1 */
} cd_loss_counts;

/* Arrays are for every prior of the batch, unless they say otherwise. */
typedef struct {
    cd_loss_counts *counts;
    double *shared;    /* two sums that are all-reduced */
    float *boxes;      /* four each, as predicted */
    float *background; /* the sum of its focal losses against zero */
    uint8_t *candidate;
    int *claims, *instance;
    float *iou;
    int *matched;       /* for each instance */
    int *positives;     /* those with a mask loss, in order */
    int *first_of;      /* for each image and one more: where its positives start */
    float *dice;        /* for each positive: the loss, and the two factors of its gradient */
    cp_rect *windows;   /* for each positive */
    double *partial;    /* two for each block */
    float *by_features; /* for each share of the positives: their gradient by the mask features */
} cd_gpu_loss_work;

/* Small batches split each image's positives among several blocks, to fill the GPU. */
static inline int cd_gpu_mask_shares(int batch)
{
    return CP_CLAMP(16 / batch, 1, 8);
}

/* Divides the node's own memory for the largest batch, and returns its size. `own` may be NULL. */
static inline size_t cd_carve_gpu_loss_work(cd_gpu_loss_work *work, const cd_call *call, void *own)
{
    const cd_capacity *capacity = call->capacity;
    cd_call largest = cd_shaped_call(capacity, call->node_number, capacity->training, true);
    cd_head head = cd_head_of(largest.in, CD_BOX_OUTPUTS | CD_MASK_OUTPUTS);
    int images = capacity->training.batch;
    size_t priors = (size_t)images * (size_t)cd_head_priors(&head);
    size_t planes = 0;
    for (int batch = 1; batch <= images; batch++)
        planes = CP_MAX(planes, (size_t)(batch * cd_gpu_mask_shares(batch)));

    cp_carver carver = {(char *)own, 0, false};
    CP_CARVE(&carver, work->counts, 1);
    CP_CARVE(&carver, work->shared, 2);
    CP_CARVE(&carver, work->boxes, 4 * priors);
    CP_CARVE(&carver, work->background, priors);
    CP_CARVE(&carver, work->candidate, priors);
    CP_CARVE(&carver, work->claims, priors);
    CP_CARVE(&carver, work->instance, priors);
    CP_CARVE(&carver, work->iou, priors);
    CP_CARVE(&carver, work->matched, capacity->instances);
    CP_CARVE(&carver, work->positives, priors);
    CP_CARVE(&carver, work->first_of, (size_t)images + 1);
    CP_CARVE(&carver, work->dice, 3 * priors);
    CP_CARVE(&carver, work->windows, priors);
    CP_CARVE(&carver, work->partial, 2 * CD_GPU_PARTS);
    CP_CARVE(&carver, work->by_features, planes * cd_tensor_pixels(head.mask_features) * CD_PROTOTYPES);
    return carver.used;
}

#endif
