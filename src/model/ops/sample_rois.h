/* Assigns a list of RoIs to the instances by the rules of max_iou.h, and samples them.
 *
 * An image's candidates are numbered from 0: first its instances' own boxes, each a positive of itself, and
 * then its RoIs. A RoI that began as an instance's box is passed over. The output has each image's positives
 * and then its negatives, both in the order of their numbers. */
#ifndef CD_MODEL_OPS_SAMPLE_ROIS_H
#define CD_MODEL_OPS_SAMPLE_ROIS_H

#include "model/ops/max_iou.h"
#include "model/ops/rois/rois.h"
#include "model/ops/rois/sampler.h"

typedef struct {
    cd_max_iou_settings assigner;
    cd_sampler_settings sampler;
    bool rotated;
    bool for_masks; /* it then lists only the sampled positives whose instances have masks */
} cd_sample_rois_settings;

CP_ANYWHERE bool cd_roi_is_ignored(const cp_batch *batch, const cd_roi *roi, bool rotated)
{
    const float *box = roi->box;
    if (rotated)
        return cd_is_ignored_at(batch, roi->image, box[0], box[1]);
    return cd_is_ignored_at(batch, roi->image, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2);
}

/* One image's part of the input and of the batch. */
typedef struct {
    const cd_sample_rois_settings *settings;
    const cp_batch *batch;
    int image;
    int first_instance, instances;
    const cd_roi *rois;
    cd_claim *claims; /* for each of those */
    int roi_count;
} cd_roi_candidates;

/* `claims` has one for each RoI of the list. */
CP_ANYWHERE cd_roi_candidates cd_candidates_of_image(const cd_sample_rois_settings *settings,
                                                     const cp_batch *batch, cd_tensor list, cd_claim *claims,
                                                     int image)
{
    int first_roi = cd_first_roi_of_image(list, image);
    cd_roi_candidates candidates;
    candidates.settings = settings;
    candidates.batch = batch;
    candidates.image = image;
    candidates.first_instance = batch->offsets[image];
    candidates.instances = batch->offsets[image + 1] - batch->offsets[image];
    candidates.rois = cd_rois_of(list) + first_roi;
    candidates.claims = claims + first_roi;
    candidates.roi_count = cd_first_roi_of_image(list, image + 1) - first_roi;
    return candidates;
}

/* The next three need the claims to be complete. The first may also give CD_NEGATIVE or CD_NEITHER. */
CP_ANYWHERE int cd_instance_of_candidate(const cd_roi_candidates *all, int candidate)
{
    if (candidate < all->instances)
        return all->first_instance + candidate;
    return cd_instance_of_claim(all->claims[candidate - all->instances], &all->settings->assigner);
}

CP_ANYWHERE cd_sample_kind cd_kind_of_candidate(const cd_roi_candidates *all, int candidate)
{
    int instance = cd_instance_of_candidate(all, candidate);
    if (instance >= 0)
        return CD_POSITIVES;
    const cd_roi *roi = &all->rois[candidate - all->instances];
    if (instance != CD_NEGATIVE || roi->is_truth ||
        cd_roi_is_ignored(all->batch, roi, all->settings->rotated))
        return CD_SAMPLE_KINDS;
    return CD_NEGATIVES;
}

CP_ANYWHERE cd_roi cd_roi_of_candidate(const cd_roi_candidates *all, int candidate, const int *class_of_label)
{
    cd_roi roi;
    roi.image = all->image;
    roi.instance = cd_instance_of_candidate(all, candidate);
    roi.label = roi.instance >= 0 ? class_of_label[all->batch->labels[roi.instance]] : 0;
    roi.is_truth = candidate < all->instances;
    if (roi.is_truth)
        cd_instance_box(all->batch, roi.instance, all->settings->rotated, roi.box);
    else
        memcpy(roi.box, all->rois[candidate - all->instances].box, sizeof roi.box);
    return roi;
}

/* ---- Its memory on a GPU ---- */

typedef struct {
    cd_claim *claims; /* for each RoI of the input */
    int *sampled;     /* the candidates' numbers; each image has an equal share of the output's capacity */
    int *counts;      /* of each image's */
} cd_gpu_sample_rois_work;

/* Divides the scratch, which may be NULL, and returns the bytes that it takes. */
static inline size_t cd_carve_gpu_sample_rois(cd_gpu_sample_rois_work *work, const cd_call *call,
                                              void *scratch)
{
    cp_carver carver = {(char *)scratch, 0, true};
    CP_CARVE(&carver, work->claims, (size_t)call->in[0].height);
    CP_CARVE(&carver, work->sampled, (size_t)call->out.height);
    CP_CARVE(&carver, work->counts, (size_t)call->capacity->training.batch);
    return carver.used;
}

#endif
