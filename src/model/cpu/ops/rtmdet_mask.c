/* A thread takes one mask at a time. Its part of the scratch has a grid of logits, of which only the cells
 * that the frame needs are made. */
#include "model/ops/rtmdet_mask.h"

#include "model/cpu/mask_list.h"
#include "model/cpu/ops/rtmdet/dynamic_mask.h"

static size_t scratch_bytes(const cd_call *call)
{
    return cd_mask_scratch_bytes(call, call->in[CD_LEVELS]);
}

static void make_logits(const cd_head *head, const cd_mask_inputs *inputs, const cd_mask_request *request,
                        const cd_logit_grid *grid)
{
    cd_prior prior = cd_prior_at(head, request->detection.prior);
    cp_rect cells = cd_frame_cells(&request->frame, grid);
    float kernel[CD_KERNEL_FLOATS];
    cd_gather_kernel(head, 0, prior, kernel);
    TWIN(cd_mask_logits)(inputs, kernel, prior, cells, grid->logits);
    for (int x = cells.x1; x < cells.x2; x++)
        cd_find_column_span(grid, cells, x, request->frame.threshold);
}

static void forward(cd_device *device, const cd_call *call)
{
    cd_head head = cd_head_of(call->in, CD_MASK_OUTPUTS);
    cd_tensor features = head.mask_features;
    cd_mask_inputs inputs = {.planes = call->saved, .height = features.height, .width = features.width};
    if (!call->recomputing)
        cd_gather_mask_inputs(&inputs, &head, 0);
    *cd_list_count(call->out) = 0;
#pragma omp parallel for schedule(dynamic) num_threads(device->threads)
    for (int number = 0; number < call->mask_count; number++) {
        cd_mask_work work = cd_mask_work_of_thread(device, features);
        make_logits(&head, &inputs, &call->mask_requests[number], &work.grid);
        cd_list_mask_runs(call, number, &call->mask_requests[number].frame, &work);
    }
}

const cd_kernel TWIN(cd_cpu_rtmdet_mask) = {
    .operation = "rtmdet_mask", .forward = forward, .scratch_bytes = scratch_bytes};
