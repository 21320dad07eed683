/* A thread moves a RoI by its row of the deltas [RoIs, 1, 1, 4 or 5]. */
#include "ops/rois/roi_lists.cuh"

static __global__ void refine(cd_roi_coder coder, cd_tensor in, cd_tensor deltas, const cp_batch *batch,
                              cd_tensor out)
{
    if (blockIdx.x == 0 && threadIdx.x == 0)
        *cd_list_count(out) = *cd_list_count(in);
    FOR_EACH (number, *cd_list_count(in)) {
        const cd_roi &roi = cd_rois_of(in)[number];
        const int32_t *size = batch->sizes + 2 * roi.image;
        float own[CD_MOST_DELTAS];
        read_deltas(deltas, number, 0, cd_roi_delta_count(&coder), own);
        cd_roi refined = roi;
        cd_decode_from_roi(&coder, roi.box, own, size[1], size[0], refined.box);
        cd_rois_of(out)[number] = refined;
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    cd_roi_coder coder = *(const cd_roi_coder *)call->node->settings;
    LAUNCH_FOR_EACH(device, refine, call->out.height, coder, call->in[0], call->in[1],
                    &device->layout.step->batch, call->out);
}

const cd_kernel cd_cuda_refine_rois = {.operation = "refine_rois", .forward = forward};
