#include "model/cpu/candidates.h"
#include "model/ops/retina/head.h"

static size_t scratch_bytes(const cd_call *call)
{
    return cd_detection_scratch_bytes(call, cd_retina_levels(call));
}

static void decode(const cd_call *call, int cell_number, int shape, cd_scored_box *found)
{
    const cd_anchors *anchors = call->node->settings;
    cd_pyramid pyramid = cd_pyramid_of(call, cd_retina_levels(call));
    cd_cell cell = cd_cell_at(&pyramid, cell_number);
    float anchor[4], deltas[4];
    cd_anchor_box(anchors->sides[shape], cell.stride, cell.x, cell.y, anchor);
    cd_get_channels(call->in[pyramid.levels + cell.level], 0, cell.pixel, 4 * shape, 4, deltas);
    cd_decode_deltas(anchor, deltas, anchors->delta_stds, found->box);
    found->prior = cell_number * anchors->shapes + shape;
}

static void forward(cd_device *device, const cd_call *call)
{
    const cd_anchors *anchors = call->node->settings;
    cd_detect_in_levels(device, call, cd_retina_levels(call), anchors->shapes, decode);
}

const cd_kernel TWIN(cd_cpu_retina_detect) = {
    .operation = "retina_detect", .forward = forward, .scratch_bytes = scratch_bytes};
