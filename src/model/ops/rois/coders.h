/* The deltas between a RoI or an anchor and a box, for upright and for rotated boxes. */
#ifndef CD_MODEL_OPS_ROIS_CODERS_H
#define CD_MODEL_OPS_ROIS_CODERS_H

#include "model/ops/anchors.h"
#include "model/ops/rois/rois.h"

enum { CD_MOST_DELTAS = 6 };

/* ---- From a RoI: DeltaXYWHBBoxCoder, or MMRotate's DeltaXYWHTRBBoxCoder with edge_swap and proj_xy ---- */

typedef struct {
    bool rotated;
    float stds[5];
} cd_roi_coder;

void cd_put_roi_coder(cp_buffer *out, const cd_roi_coder *coder);

CP_ANYWHERE int cd_roi_delta_count(const cd_roi_coder *coder)
{
    return coder->rotated ? 5 : 4;
}

/* A rotated box is taken in the RoI's own frame, with whichever of its sides is the lesser turn away. */
CP_ANYWHERE void cd_encode_from_roi(const cd_roi_coder *coder, const float roi[5], const float box[5],
                                    float deltas[5])
{
    if (!coder->rotated) {
        cd_encode_deltas(roi, box, coder->stds, deltas);
        return;
    }
    float dx = box[0] - roi[0];
    float dy = box[1] - roi[1];
    float turn = cp_fold_angle(box[4] - roi[4]);
    float other_turn = cp_fold_angle(box[4] - roi[4] + (float)CP_PI / 2);
    bool swaps = !(fabsf(turn) < fabsf(other_turn));
    deltas[0] = (cosf(roi[4]) * dx + sinf(roi[4]) * dy) / roi[2];
    deltas[1] = (cosf(roi[4]) * dy - sinf(roi[4]) * dx) / roi[3];
    deltas[2] = logf(box[swaps ? 3 : 2] / roi[2]);
    deltas[3] = logf(box[swaps ? 2 : 3] / roi[3]);
    deltas[4] = swaps ? other_turn : turn;
    for (int i = 0; i < 5; i++)
        deltas[i] /= coder->stds[i];
}

/* An upright box is clipped to the image, and so is the centre of a rotated one. */
CP_ANYWHERE void cd_decode_from_roi(const cd_roi_coder *coder, const float roi[5], const float deltas[5],
                                    int width, int height, float box[5])
{
    if (!coder->rotated) {
        cd_decode_deltas(roi, deltas, coder->stds, box);
        cd_clip_to_image(box, width, height);
        box[4] = 0;
        return;
    }
    float along = deltas[0] * coder->stds[0] * roi[2];
    float across = deltas[1] * coder->stds[1] * roi[3];
    float x = along * cosf(roi[4]) - across * sinf(roi[4]) + roi[0];
    float y = along * sinf(roi[4]) + across * cosf(roi[4]) + roi[1];
    box[0] = CP_CLAMP(x, 0, (float)(width - 1));
    box[1] = CP_CLAMP(y, 0, (float)(height - 1));
    box[2] = roi[2] * cd_growth(deltas[2] * coder->stds[2]);
    box[3] = roi[3] * cd_growth(deltas[3] * coder->stds[3]);
    box[4] = roi[4] + deltas[4] * coder->stds[4];
    cp_to_le90(box);
}

/* ---- From an anchor to a rotated box: MMRotate's MidpointOffsetCoder ----
 *
 * Four deltas lead to the upright box around it. Two more say how far its top corner lies from the middle of
 * that box's top side, and its right corner from the middle of the right side. */

#define CD_MIDPOINT_STD 0.5F

CP_ANYWHERE void cd_encode_midpoints(const float anchor[4], const float box[5], const float stds[4],
                                     float deltas[6])
{
    const float level = 0.1F; /* corners this close count as equally far out, and the later one is taken */
    float around[4];
    cp_enclosing_box(box, around);
    cd_encode_deltas(anchor, around, stds, deltas);
    float top_x = -INFINITY;
    float right_y = -INFINITY;
    for (int corner = 0; corner < 4; corner++) {
        float u = (corner < 2 ? box[2] : -box[2]) / 2;
        float v = (corner % 2 ? box[3] : -box[3]) / 2;
        float x = u * cosf(box[4]) - v * sinf(box[4]);
        float y = u * sinf(box[4]) + v * cosf(box[4]);
        if (y + (around[3] - around[1]) / 2 <= level)
            top_x = CP_MAX(top_x, x);
        if ((around[2] - around[0]) / 2 - x <= level)
            right_y = CP_MAX(right_y, y);
    }
    deltas[4] = top_x / (around[2] - around[0]) / CD_MIDPOINT_STD;
    deltas[5] = right_y / (around[3] - around[1]) / CD_MIDPOINT_STD;
}

/* The corners make a parallelogram. Its shorter diagonal is stretched to the longer, which squares it. */
CP_ANYWHERE void cd_decode_midpoints(const float anchor[4], const float deltas[6], const float stds[4],
                                     float box[5])
{
    float around[4];
    cd_decode_deltas(anchor, deltas, stds, around);
    float width = around[2] - around[0];
    float height = around[3] - around[1];
    float top[2] = {CP_CLAMP(deltas[4] * CD_MIDPOINT_STD, -0.5F, 0.5F) * width, -height / 2};
    float right[2] = {width / 2, CP_CLAMP(deltas[5] * CD_MIDPOINT_STD, -0.5F, 0.5F) * height};
    float top_reach = hypotf(top[0], top[1]);
    float right_reach = hypotf(right[0], right[1]);
    float reach = CP_MAX(top_reach, right_reach);
    for (int axis = 0; axis < 2; axis++) {
        top[axis] *= reach / top_reach;
        right[axis] *= reach / right_reach;
        box[axis] = (around[axis] + around[axis + 2]) / 2;
    }
    float sides[2][2] = {{right[0] - top[0], right[1] - top[1]}, {right[0] + top[0], right[1] + top[1]}};
    float lengths[2] = {hypotf(sides[0][0], sides[0][1]), hypotf(sides[1][0], sides[1][1])};
    int longer = lengths[1] > lengths[0];
    box[2] = lengths[longer];
    box[3] = lengths[!longer];
    box[4] = cp_fold_angle(atan2f(sides[longer][1], sides[longer][0]));
}

#endif
