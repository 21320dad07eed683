/* The scratch has each row's sum. They are added in order, so threads do not change the loss. */
#include "model/ops/semantic_loss.h"

#include "model/cpu/pixel_losses.h"

static size_t scratch_bytes(const cd_call *call)
{
    return (size_t)call->in[0].batch * (size_t)call->in[0].height * sizeof(double);
}

static double loss_of_row(const cd_call *call, const cp_batch *batch, int image, int y, float scale)
{
    cd_tensor logits = call->in[0];
    int stride = call->capacity->graph->values[call->node->inputs[0]].stride;
    double sum = 0;
    for (int x = 0; x < logits.width; x++) {
        int label = cd_semantic_label(batch, image, x * stride, y * stride, logits.channels);
        cd_pixel_of_input at = {.image = image, .pixel = y * logits.width + x};
        if (label != CD_NONE)
            sum += cd_softmax_loss(call, at, label, scale);
    }
    return sum;
}

static void backward(cd_device *device, const cd_call *call)
{
    cd_tensor logits = call->in[0];
    int rows = logits.batch * logits.height;
    double weight =
        *(const float *)call->node->settings / cd_normalizer_of(device, (double)rows * logits.width);
    float scale = (float)(cd_gradient_scale(call->loss_options) * weight);
    double *sums = device->scratch;
    cd_clear_input_gradients(call);
    PARALLEL_FOR(device)
    for (int row = 0; row < rows; row++)
        sums[row] = loss_of_row(call, device->batch, row / logits.height, row % logits.height, scale);
    double total = 0;
    for (int row = 0; row < rows; row++)
        total += sums[row];
    device->losses.values[call->node->first_loss] = weight * total;
}

const cd_kernel TWIN(cd_cpu_semantic_loss) = {
    .operation = "semantic_loss", .backward = backward, .scratch_bytes = scratch_bytes};
