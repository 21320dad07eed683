#include "model/ops/roi_box_loss.h"

#include "model/cpu/pixel_losses.h"

static double box_loss(const cd_call *call, const cp_batch *batch, int number, float scale)
{
    const cd_roi_box_loss_settings *settings = call->node->settings;
    const cd_roi_coder *coder = &settings->coder;
    const cd_roi *roi = &cd_rois_of(call->in[CD_BOX_ROIS])[number];
    float box[5], targets[5];
    cd_instance_box(batch, roi->instance, coder->rotated, box);
    cd_encode_from_roi(coder, roi->box, box, targets);
    int first = cd_first_delta_of_class(coder, call->in[CD_BOX_DELTAS], roi->label);
    cd_pixel_of_input at = {.input = CD_BOX_DELTAS, .image = number};
    return cd_deltas_loss(call, at, first, targets, cd_roi_delta_count(coder), settings->beta, scale);
}

static void backward(cd_device *device, const cd_call *call)
{
    const cd_roi_box_loss_settings *settings = call->node->settings;
    int count = *cd_list_count(call->in[CD_BOX_ROIS]);
    int background = call->in[CD_BOX_LOGITS].channels - 1;
    double normalizer = cd_normalizer_of(device, count);
    float scale = (float)(cd_gradient_scale(call->loss_options) / normalizer);
    double of_classes = 0, of_boxes = 0;
    int positives = 0;
    cd_clear_input_gradients(call);
    for (int number = 0; number < count; number++) {
        const cd_roi *roi = &cd_rois_of(call->in[CD_BOX_ROIS])[number];
        bool is_positive = roi->instance >= 0;
        cd_pixel_of_input at = {.input = CD_BOX_LOGITS, .image = number};
        of_classes +=
            cd_softmax_loss(call, at, is_positive ? roi->label : background, scale * settings->class_weight);
        if (is_positive)
            of_boxes += box_loss(call, device->batch, number, scale * settings->box_weight);
        positives += is_positive;
    }
    double *values = device->losses.values + call->node->first_loss;
    values[CD_ROI_LOSS_CLS] = settings->class_weight * of_classes / normalizer;
    values[CD_ROI_LOSS_BBOX] = settings->box_weight * of_boxes / normalizer;
    device->losses.positives = positives;
}

const cd_kernel TWIN(cd_cpu_roi_box_loss) = {.operation = "roi_box_loss", .backward = backward};
