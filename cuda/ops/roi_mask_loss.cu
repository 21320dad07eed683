/* A thread takes a cell of the logits [RoIs, side, side, 1], and makes its target from the packed mask.
 * model/ops/roi_mask_loss.h has the formula. */
#include "ops/losses/pixel_losses.cuh"
#include "ops/losses/totals.cuh"

extern "C" {
#include "model/ops/roi_mask_loss.h"
}

/* Many targets are decided by the rounding of a mean near 0.5. */
#include "without_fma.cuh"

static __global__ void WITH_SPARE_REGISTERS mask_head_loss(cd_tensor list, loss_input logits,
                                                           const cp_batch *batch, IN_PLACE loss_totals totals)
{
    float scale = gradient_scale(totals, 0);
    int side = logits.values.width;
    double sum = 0;
    FOR_EACH (row, *cd_list_count(list) * side * side) {
        int cell = row % (side * side);
        cd_mask_target target = cd_mask_target_of(batch, &cd_rois_of(list)[row / (side * side)], side);
        sum += sigmoid_loss(logits, row, 0, cd_mask_target_at(&target, cell / side, cell % side), scale);
    }
    total_losses(totals, sum);
}

static void backward(cd_device *device, const cd_call *call)
{
    cd_gpu_loss_sums sums;
    cd_carve_gpu_plain_loss(&sums, device->layout.scratch);
    loss_totals totals = cd_cuda_begin_loss(device, call, sums, *(const float *)call->node->settings);
    cd_cuda_clear_input_gradients(device, call);
    cd_cuda_find_normalizer(device, totals, cd_list_count(call->in[0]),
                            (double)cd_tensor_pixels(call->in[1]));
    LAUNCH(device, mask_head_loss, blocks_for_sum(device, rows_of(call->in[1])), THREADS, call->in[0],
           loss_input_of(call, 1), &device->layout.step->batch, totals);
}

const cd_kernel cd_cuda_roi_mask_loss = {.operation = "roi_mask_loss", .backward = backward};
