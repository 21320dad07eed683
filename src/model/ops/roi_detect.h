/* From a box head's outputs to detections, for a batch of one. Its settings are a cd_roi_coder.
 *
 * A RoI's scores are the softmax of the mean of the stages' logits. A candidate is a RoI with a class whose
 * score is over the threshold, and is numbered RoI by RoI. The best of them are decoded, and NMS runs within
 * each class. A detection's prior is its RoI's number. */
#ifndef CD_MODEL_OPS_ROI_DETECT_H
#define CD_MODEL_OPS_ROI_DETECT_H

#include "model/ops/gpu_detect.h"
#include "model/ops/rois/box_head.h"

/* Gives a candidate its box and angle. False if that has no area. */
CP_ANYWHERE bool cd_decode_detection(const cd_roi_coder *coder, const cd_roi *roi, const float deltas[5],
                                     const cd_detect_options *options, cd_scored_box *found)
{
    float box[5];
    cd_decode_from_roi(coder, roi->box, deltas, options->width, options->height, box);
    for (int axis = 0; axis < 2; axis++) {
        found->box[axis] = coder->rotated ? box[axis] - box[axis + 2] / 2 : box[axis];
        found->box[axis + 2] = coder->rotated ? box[axis] + box[axis + 2] / 2 : box[axis + 2];
    }
    found->angle = box[4];
    return found->box[2] > found->box[0] && found->box[3] > found->box[1] && fabsf(found->angle) < INFINITY;
}

/* ---- Its memory on a GPU ---- */

typedef struct {
    cd_gpu_detect_work detect;
    cd_tensor scores; /* float32 [1, RoIs, 1, classes] */
} cd_gpu_roi_detect_work;

/* Divides the scratch, which may be NULL, and returns the bytes that it takes. */
static inline size_t cd_carve_gpu_roi_detect(cd_gpu_roi_detect_work *work, const cd_call *call, void *scratch)
{
    cd_tensor logits = call->in[CD_BOX_LOGITS];
    cd_tensor scores = {NULL, 1, logits.channels - 1, logits.batch, 1, CD_FLOAT32};
    cp_carver carver = {(char *)scratch, 0, true};
    cd_carve_gpu_detection(&work->detect, &carver, 1, 1, (size_t)call->capacity->candidates);
    CP_CARVE(&carver, scores.data, cd_tensor_elements(scores));
    work->scores = scores;
    return carver.used;
}

#endif
