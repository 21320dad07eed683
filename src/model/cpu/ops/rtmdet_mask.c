/* The scratch holds the grid of logits, of which only the cells that the frame needs are made. */
#include "model/ops/rtmdet_mask.h"

#include "model/cpu/ops/rtmdet/dynamic_mask.h"

static void forward(cd_device *device, const cd_call *call)
{
    const cd_mask_frame *frame = &call->mask_request->frame;
    cd_head head = cd_head_of(call->in, CD_MASK_OUTPUTS);
    cd_logit_grid grid = cd_logit_grid_in(device->scratch, head.mask_features);
    cd_mask_inputs inputs = {.planes = call->saved, .height = grid.height, .width = grid.width};
    if (!call->recomputing)
        cd_gather_mask_inputs(&inputs, &head, 0);

    cd_prior prior = cd_prior_at(&head, call->mask_request->detection.prior);
    cp_rect cells = cd_frame_cells(frame, &grid);
    float kernel[CD_KERNEL_FLOATS];
    cd_gather_kernel(&head, 0, prior, kernel);
    TWIN(cd_mask_logits)(&inputs, kernel, prior, cells, grid.logits);
    for (int x = cells.x1; x < cells.x2; x++)
        cd_find_column_span(&grid, cells, x, frame->threshold);

    cd_run *runs = cd_list_items(call->out);
    int count = 0;
    for (int x = frame->within.x1; x < frame->within.x2; x++)
        count += cd_column_runs(&grid, frame, x, runs + count);
    *cd_list_count(call->out) = count;
}

static size_t scratch_bytes(const cd_call *call)
{
    return cd_logit_grid_bytes(call->in[CD_LEVELS]);
}

const cd_kernel TWIN(cd_cpu_rtmdet_mask) = {
    .operation = "rtmdet_mask", .forward = forward, .scratch_bytes = scratch_bytes};
