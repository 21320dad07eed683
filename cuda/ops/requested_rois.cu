/* The requests go to the scratch, and a thread makes a RoI of each. */
#include "kernel.cuh"

extern "C" {
#include "model/ops/mask_runs.h"
#include "model/ops/rois/rois.h"
}

static __global__ void list_requests(const cd_mask_request *requests, int count, cd_tensor list)
{
    if (blockIdx.x == 0 && threadIdx.x == 0)
        *cd_list_count(list) = count;
    FOR_EACH (number, count) {
        const cd_scored_box &detection = requests[number].detection;
        cd_roi roi = {};
        memcpy(roi.box, detection.box, sizeof detection.box);
        roi.instance = CD_NONE;
        roi.label = detection.label;
        cd_rois_of(list)[number] = roi;
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    cd_mask_request *requests = (cd_mask_request *)device->layout.scratch;
    cd_cuda_send(device, requests, call->mask_requests, call->mask_count * sizeof *requests);
    LAUNCH_FOR_EACH(device, list_requests, call->mask_count, requests, call->mask_count, call->out);
}

const cd_kernel cd_cuda_requested_rois = {.operation = "requested_rois", .forward = forward};
