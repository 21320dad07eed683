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

#endif
