/* From a region proposal network's outputs to each image's RoIs, best first: each level's highest logits are
 * decoded, and NMS runs within each level. Rotated boxes suppress one another by the upright boxes around
 * them. Among equal logits the earlier anchor comes first. */
#ifndef CD_MODEL_OPS_PROPOSALS_H
#define CD_MODEL_OPS_PROPOSALS_H

#include "model/ops/gpu_detect.h"
#include "model/ops/rois/rpn.h"

typedef struct {
    cd_rpn_coder coder;
    int candidates; /* of each level, before NMS */
    int most;       /* of an image, after it */
    float iou_threshold;
} cd_proposals_settings;

/* ---- Its memory on a GPU ---- */

typedef struct {
    cd_gpu_detect_work detect;
    cd_detect_options *options;
    cd_scored_box *winners; /* [image, most] */
    int *counts;            /* of each image's winners */
} cd_gpu_proposals_work;

/* Divides the scratch, which may be NULL, and returns the bytes that it takes. */
static inline size_t cd_carve_gpu_proposals(cd_gpu_proposals_work *work, const cd_call *call, void *scratch)
{
    const cd_proposals_settings *settings = (const cd_proposals_settings *)call->node->settings;
    int images = call->in[0].batch;
    size_t candidates = 0;
    for (int level = 0; level < cd_rpn_levels(call); level++) {
        size_t anchors = cd_tensor_pixels(call->in[level]) * (size_t)call->in[level].channels;
        candidates += CP_MIN(anchors, (size_t)settings->candidates);
    }
    cp_carver carver = {(char *)scratch, 0, true};
    cd_carve_gpu_detection(&work->detect, &carver, images, cd_rpn_levels(call), candidates);
    CP_CARVE(&carver, work->options, 1);
    CP_CARVE(&carver, work->winners, (size_t)call->out.height);
    CP_CARVE(&carver, work->counts, (size_t)images);
    return carver.used;
}

#endif
