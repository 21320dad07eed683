/* A thread takes a RoI's logits [RoIs, classes + 1] and, if it is a positive, its class's deltas.
 * model/ops/roi_box_loss.h has the formulas. */
#include "ops/losses/pixel_losses.cuh"
#include "ops/losses/totals.cuh"

extern "C" {
#include "model/ops/roi_box_loss.h"
}

struct box_head_problem {
    cd_roi_box_loss_settings settings;
    cd_tensor list;
    loss_input logits, deltas;
    const cp_batch *batch;
    loss_totals totals;
};

static __device__ float box_loss(const box_head_problem &p, int number, float scale)
{
    const cd_roi_coder *coder = &p.settings.coder;
    const cd_roi &roi = cd_rois_of(p.list)[number];
    float box[5], targets[5];
    cd_instance_box(p.batch, roi.instance, coder->rotated, box);
    cd_encode_from_roi(coder, roi.box, box, targets);
    int first = cd_first_delta_of_class(coder, p.deltas.values, roi.label);
    return deltas_loss(p.deltas, number, first, targets, cd_roi_delta_count(coder), p.settings.beta, scale);
}

static __global__ void WITH_SPARE_REGISTERS box_head_losses(IN_PLACE box_head_problem p)
{
    float class_scale = gradient_scale(p.totals, CD_ROI_LOSS_CLS);
    float box_scale = gradient_scale(p.totals, CD_ROI_LOSS_BBOX);
    int background = p.logits.values.channels - 1;
    double classes = 0, boxes = 0;
    FOR_EACH (number, *cd_list_count(p.list)) {
        const cd_roi &roi = cd_rois_of(p.list)[number];
        bool is_positive = roi.instance >= 0;
        classes += softmax_loss(p.logits, number, is_positive ? roi.label : background, class_scale);
        if (!is_positive)
            continue;
        boxes += box_loss(p, number, box_scale);
        atomicAdd(&p.totals.losses->positives, 1);
    }
    total_losses(p.totals, classes, boxes);
}

static void backward(cd_device *device, const cd_call *call)
{
    cd_gpu_loss_sums sums;
    cd_carve_gpu_plain_loss(&sums, device->layout.scratch);
    box_head_problem p = {};
    p.settings = *(const cd_roi_box_loss_settings *)call->node->settings;
    p.list = call->in[CD_BOX_ROIS];
    p.logits = loss_input_of(call, CD_BOX_LOGITS);
    p.deltas = loss_input_of(call, CD_BOX_DELTAS);
    p.batch = &device->layout.step->batch;
    p.totals = cd_cuda_begin_loss(device, call, sums, p.settings.class_weight, p.settings.box_weight);

    cd_cuda_clear_input_gradients(device, call);
    cd_cuda_zero(device, &p.totals.losses->positives, sizeof(int));
    cd_cuda_find_normalizer(device, p.totals, cd_list_count(p.list), 1);
    LAUNCH(device, box_head_losses, blocks_for_sum(device, p.list.height), THREADS, p);
}

const cd_kernel cd_cuda_roi_box_loss = {.operation = "roi_box_loss", .backward = backward};
