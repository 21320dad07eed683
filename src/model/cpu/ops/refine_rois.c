#include "model/cpu/device.h"
#include "model/ops/rois/coders.h"

static void forward(cd_device *device, const cd_call *call)
{
    const cd_roi_coder *coder = call->node->settings;
    int count = *cd_list_count(call->in[0]);
    for (int number = 0; number < count; number++) {
        const cd_roi *roi = &cd_rois_of(call->in[0])[number];
        const int32_t *size = device->batch->sizes + 2 * (size_t)roi->image;
        float deltas[CD_MOST_DELTAS];
        cd_get_channels(call->in[1], number, 0, 0, cd_roi_delta_count(coder), deltas);
        cd_roi *refined = &cd_rois_of(call->out)[number];
        *refined = *roi;
        cd_decode_from_roi(coder, roi->box, deltas, size[1], size[0], refined->box);
    }
    *cd_list_count(call->out) = count;
}

const cd_kernel TWIN(cd_cpu_refine_rois) = {.operation = "refine_rois", .forward = forward};
