/* Anchor boxes over a feature pyramid, and the deltas between boxes, as MMDetection has them. The arithmetic
 * follows its order, because an assigner takes all the anchors whose IoUs are exactly equal. */
#ifndef CD_MODEL_OPS_ANCHORS_H
#define CD_MODEL_OPS_ANCHORS_H

#include "base/buffer.h"
#include "model/graph/operation.h"
#include "model/ops/box_math.h"

enum { CD_MAX_ANCHOR_SHAPES = 32 };

/* Every cell has an anchor of each shape, centred on its top left corner. */
typedef struct {
    int shapes;
    float sides[CD_MAX_ANCHOR_SHAPES][2]; /* width and height, in strides */
    float delta_stds[4];
} cd_anchors;

/* A shape for each ratio of height to width, and within that for each scale. There must be room for them. */
void cd_shape_anchors(cd_anchors *anchors, const double *ratios, int ratio_count, const double *scales,
                      int scale_count);

/* As members of an open JSON object. */
void cd_put_anchors(cp_buffer *out, const cd_anchors *anchors);

/* The inputs must be the scores of each level, and then the deltas of each. */
cp_status cd_check_anchor_outputs(const cd_value *in, int count, const cd_anchors *anchors, int delta_count,
                                  cp_error *error);

/* For the test cases. */
#define CD_TEST_ANCHORS                                                                           \
    {                                                                                             \
        .shapes = 3, .sides = {{2.8284271F, 1.4142135F}, {2.5F, 2.5F}, {1.4142135F, 2.8284271F}}, \
        .delta_stds = {                                                                           \
            1,                                                                                    \
            0.5F,                                                                                 \
            0.8F,                                                                                 \
            1                                                                                     \
        }                                                                                         \
    }

/* An image's cells are numbered level by level and row by row, and its anchors cell by cell. */
typedef struct {
    int levels;
    int strides[CD_MAX_LEVELS], widths[CD_MAX_LEVELS], heights[CD_MAX_LEVELS];
    int first_cells[CD_MAX_LEVELS + 1];
} cd_pyramid;

/* The call's first inputs must be its levels. */
static inline cd_pyramid cd_pyramid_of(const cd_call *call, int levels)
{
    cd_pyramid pyramid = {levels, {0}, {0}, {0}, {0}};
    for (int level = 0; level < levels; level++) {
        pyramid.strides[level] = call->capacity->graph->values[call->node->inputs[level]].stride;
        pyramid.widths[level] = call->in[level].width;
        pyramid.heights[level] = call->in[level].height;
        pyramid.first_cells[level + 1] = pyramid.first_cells[level] + (int)cd_tensor_pixels(call->in[level]);
    }
    return pyramid;
}

CP_ANYWHERE int cd_pyramid_cells(const cd_pyramid *pyramid)
{
    return pyramid->first_cells[pyramid->levels];
}

typedef struct {
    int level, pixel; /* the latter counts within the level */
    int x, y, stride; /* of its corner, in the image's pixels */
} cd_cell;

CP_ANYWHERE cd_cell cd_cell_at(const cd_pyramid *pyramid, int number)
{
    cd_cell cell = {0, 0, 0, 0, 0};
    while (number >= pyramid->first_cells[cell.level + 1])
        cell.level++;
    cell.pixel = number - pyramid->first_cells[cell.level];
    cell.stride = pyramid->strides[cell.level];
    int width = CP_MAX(pyramid->widths[cell.level], 1);
    cell.x = cell.pixel % width * cell.stride;
    cell.y = cell.pixel / width * cell.stride;
    return cell;
}

CP_ANYWHERE void cd_anchor_box(const float sides[2], int stride, int x, int y, float box[4])
{
    float half_width = 0.5F * (float)stride * sides[0];
    float half_height = 0.5F * (float)stride * sides[1];
    box[0] = (float)x - half_width;
    box[1] = (float)y - half_height;
    box[2] = (float)x + half_width;
    box[3] = (float)y + half_height;
}

/* The shift of the centre in the anchor's sides, and the logarithms of the sides' ratios, each over its
 * deviation. */
CP_ANYWHERE void cd_encode_deltas(const float anchor[4], const float box[4], const float stds[4],
                                  float deltas[4])
{
    for (int axis = 0; axis < 2; axis++) {
        float side = anchor[axis + 2] - anchor[axis];
        float shift = (box[axis] + box[axis + 2]) * 0.5F - (anchor[axis] + anchor[axis + 2]) * 0.5F;
        deltas[axis] = shift / side / stds[axis];
        deltas[axis + 2] = logf((box[axis + 2] - box[axis]) / side) / stds[axis + 2];
    }
}

/* The factor on a side, which stops at 1000 / 16 either way. */
CP_ANYWHERE float cd_growth(float logarithm)
{
    const float most = 4.13516655F;
    return expf(CP_CLAMP(logarithm, -most, most));
}

CP_ANYWHERE void cd_decode_deltas(const float anchor[4], const float deltas[4], const float stds[4],
                                  float box[4])
{
    for (int axis = 0; axis < 2; axis++) {
        float side = anchor[axis + 2] - anchor[axis];
        float center = (anchor[axis] + anchor[axis + 2]) * 0.5F + side * (deltas[axis] * stds[axis]);
        float half = 0.5F * side * cd_growth(deltas[axis + 2] * stds[axis + 2]);
        box[axis] = center - half;
        box[axis + 2] = center + half;
    }
}

#endif
