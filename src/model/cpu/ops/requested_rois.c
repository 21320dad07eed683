#include "model/cpu/device.h"
#include "model/ops/mask_runs.h"
#include "model/ops/rois/rois.h"

static void forward(cd_device *device, const cd_call *call)
{
    (void)device;
    for (int number = 0; number < call->mask_count; number++) {
        const cd_scored_box *detection = &call->mask_requests[number].detection;
        cd_roi *roi = &cd_rois_of(call->out)[number];
        *roi = (cd_roi){.instance = CD_NONE, .label = detection->label};
        memcpy(roi->box, detection->box, sizeof detection->box);
    }
    *cd_list_count(call->out) = call->mask_count;
}

const cd_kernel TWIN(cd_cpu_requested_rois) = {.operation = "requested_rois", .forward = forward};
