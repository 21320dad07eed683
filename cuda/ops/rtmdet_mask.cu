/* The scratch holds the grid of logits, of which only the cells that the frame needs are made. */
#include "ops/rtmdet/head.cuh"

extern "C" {
#include "model/ops/rtmdet_mask.h"
}

static __global__ void __launch_bounds__(THREADS)
    make_logits(IN_PLACE cd_head head, int number, cd_logit_grid grid, cp_rect cells)
{
    __shared__ float kernel[CD_KERNEL_FLOATS];
    cd_prior prior = cd_prior_at(&head, number);
    share_kernel(head, 0, prior, kernel);
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    int x = cells.x1 + i % (cells.x2 - cells.x1);
    int y = cells.y1 + i / (cells.x2 - cells.x1);
    if (y >= cells.y2)
        return;
    mask_activations a;
    float8 features = load(head.mask_features, y * grid.width + x);
    grid.logits[y * grid.width + x] =
        mask_logit(kernel, prior, x * head.mask_stride, y * head.mask_stride, features, a);
}

static __global__ void find_spans(cd_logit_grid grid, cp_rect cells, float threshold)
{
    FOR_EACH (i, cells.x2 - cells.x1)
        cd_find_column_span(&grid, cells, cells.x1 + i, threshold);
}

/* One block lists the runs of the frame's columns, in order. */
static __global__ void __launch_bounds__(MOST_THREADS)
    list_runs(cd_logit_grid grid, cd_mask_frame frame, cd_tensor list)
{
    share own = share_of(frame.within.x2 - frame.within.x1);
    int listed = 0;
    for (int x = own.first; x < own.end; x++)
        listed += cd_column_runs(&grid, &frame, frame.within.x1 + x, NULL);
    int total;
    cd_run *runs = (cd_run *)cd_list_items(list) + block_offset(listed, &total);
    for (int x = own.first; listed && x < own.end; x++)
        runs += cd_column_runs(&grid, &frame, frame.within.x1 + x, runs);
    if (threadIdx.x == 0)
        *cd_list_count(list) = total;
}

static void forward(cd_device *device, const cd_call *call)
{
    const cd_mask_frame *frame = &call->mask_request->frame;
    cd_head head = cd_head_of(call->in, CD_MASK_OUTPUTS);
    cd_logit_grid grid = cd_logit_grid_in(device->layout.scratch, head.mask_features);
    cp_rect cells = cd_frame_cells(frame, &grid);
    if (cp_rect_empty(cells)) {
        cd_cuda_zero(device, cd_list_count(call->out), sizeof(int));
        return;
    }
    int blocks = cp_divide_up((int)cp_rect_area(cells), THREADS);
    LAUNCH(device, make_logits, blocks, THREADS, head, call->mask_request->detection.prior, grid, cells);
    LAUNCH_FOR_EACH(device, find_spans, cp_rect_width(cells), grid, cells, frame->threshold);
    LAUNCH(device, list_runs, 1, MOST_THREADS, grid, *frame, call->out);
}

const cd_kernel cd_cuda_rtmdet_mask = {.operation = "rtmdet_mask", .forward = forward};
