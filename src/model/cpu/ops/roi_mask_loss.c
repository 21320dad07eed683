/* The scratch has each RoI's sum. They are added in order, so threads do not change the loss. */
#include "model/ops/roi_mask_loss.h"

#include "model/cpu/pixel_losses.h"

static size_t scratch_bytes(const cd_call *call)
{
    return (size_t)call->in[0].height * sizeof(double);
}

static double loss_of_roi(const cd_call *call, const cp_batch *batch, int number, float scale)
{
    int side = call->in[1].width;
    cd_mask_target target = cd_mask_target_of(batch, &cd_rois_of(call->in[0])[number], side);
    double sum = 0;
    for (int pixel = 0; pixel < side * side; pixel++) {
        cd_pixel_of_input at = {.input = 1, .image = number, .pixel = pixel};
        sum += cd_sigmoid_loss(call, at, 0, cd_mask_target_at(&target, pixel / side, pixel % side), scale);
    }
    return sum;
}

static void backward(cd_device *device, const cd_call *call)
{
    int count = *cd_list_count(call->in[0]);
    double cells = cd_normalizer_of(device, (double)count * (double)cd_tensor_pixels(call->in[1]));
    double weight = *(const float *)call->node->settings / cells;
    float scale = (float)(cd_gradient_scale(call->loss_options) * weight);
    double *sums = device->scratch;
    cd_clear_input_gradients(call);
#pragma omp parallel for schedule(dynamic) num_threads(device->threads)
    for (int number = 0; number < count; number++)
        sums[number] = loss_of_roi(call, device->batch, number, scale);
    double total = 0;
    for (int number = 0; number < count; number++)
        total += sums[number];
    device->losses.values[call->node->first_loss] = weight * total;
}

const cd_kernel TWIN(cd_cpu_roi_mask_loss) = {
    .operation = "roi_mask_loss", .backward = backward, .scratch_bytes = scratch_bytes};
