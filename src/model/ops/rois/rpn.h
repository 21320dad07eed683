/* What a region proposal network's outputs mean. Its operations take the logits of each level, and then the
 * deltas of each. A cell has a logit for each anchor shape, and the deltas of each shape in turn. */
#ifndef CD_MODEL_OPS_ROIS_RPN_H
#define CD_MODEL_OPS_ROIS_RPN_H

#include "model/ops/rois/coders.h"

typedef struct {
    cd_anchors anchors;
    bool rotated;
} cd_rpn_coder;

static inline int cd_rpn_levels(const cd_call *call)
{
    return call->node->input_count / 2;
}

CP_ANYWHERE int cd_rpn_delta_count(const cd_rpn_coder *coder)
{
    return coder->rotated ? 6 : 4;
}

CP_ANYWHERE void cd_encode_from_anchor(const cd_rpn_coder *coder, const float anchor[4], const float box[5],
                                       float deltas[CD_MOST_DELTAS])
{
    if (coder->rotated)
        cd_encode_midpoints(anchor, box, coder->anchors.delta_stds, deltas);
    else
        cd_encode_deltas(anchor, box, coder->anchors.delta_stds, deltas);
}

/* Only an upright box is clipped to the image. False if it has no area. */
CP_ANYWHERE bool cd_decode_from_anchor(const cd_rpn_coder *coder, const float anchor[4],
                                       const float deltas[CD_MOST_DELTAS], int width, int height,
                                       float box[5])
{
    if (coder->rotated) {
        cd_decode_midpoints(anchor, deltas, coder->anchors.delta_stds, box);
        return box[3] > 0 && box[2] < INFINITY;
    }
    cd_decode_deltas(anchor, deltas, coder->anchors.delta_stds, box);
    box[4] = 0;
    return cd_clip_to_image(box, width, height);
}

/* For the test cases: three shapes on three levels. */
#define CD_TEST_RPN_LEVELS(channels, mean, spread)            \
    {channels, 4, mean, spread}, {channels, 8, mean, spread}, \
    {                                                         \
        channels, 16, mean, spread                            \
    }
#define CD_TEST_RPN_OUTPUTS(deltas) \
    CD_TEST_RPN_LEVELS(3, -0.5F, 1.5F), CD_TEST_RPN_LEVELS(3 * (deltas), 0, 0.4F)

#endif
