/* A thread takes a cell of the logits [images, height, width, classes]. model/ops/semantic_loss.h has the
 * formula. */
#include "ops/losses/pixel_losses.cuh"
#include "ops/losses/totals.cuh"

extern "C" {
#include "model/ops/semantic_loss.h"
}

static __global__ void __launch_bounds__(THREADS)
    semantic_head_loss(loss_input logits, int stride, const cp_batch *batch, IN_PLACE loss_totals totals)
{
    float scale = gradient_scale(totals, 0);
    int classes = logits.values.channels;
    double sum = 0;
    FOR_EACH (row, rows_of(logits.values)) {
        place at = place_of(logits.values, row * cd_blocks(classes));
        int label = cd_semantic_label(batch, at.image, at.x * stride, at.y * stride, classes);
        if (label != CD_NONE)
            sum += softmax_loss(logits, row, label, scale);
    }
    total_losses(totals, sum);
}

static void backward(cd_device *device, const cd_call *call)
{
    int cells = rows_of(call->in[0]);
    int stride = call->capacity->graph->values[call->node->inputs[0]].stride;
    cd_gpu_loss_sums sums;
    cd_carve_gpu_plain_loss(&sums, device->layout.scratch);
    loss_totals totals = cd_cuda_begin_loss(device, call, sums, *(const float *)call->node->settings);
    cd_cuda_clear_input_gradients(device, call);
    cd_cuda_find_normalizer(device, totals, NULL, cells);
    LAUNCH(device, semantic_head_loss, blocks_for_sum(device, cells), THREADS, loss_input_of(call, 0), stride,
           &device->layout.step->batch, totals);
}

const cd_kernel cd_cuda_semantic_loss = {.operation = "semantic_loss", .backward = backward};
