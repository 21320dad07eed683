#include "model/ops/paste_masks.h"

#include "model/cpu/mask_list.h"

static size_t scratch_bytes(const cd_call *call)
{
    return cd_mask_scratch_bytes(call, cd_pasted_grid_shape(call->in[0]));
}

static void fill_grid(const cd_call *call, int number, const cd_logit_grid *grid)
{
    int heads = call->node->input_count;
    int side = call->in[0].width;
    memset(grid->logits, 0, (size_t)grid->height * (size_t)grid->width * sizeof(float));
    for (int pixel = 0; pixel < side * side; pixel++) {
        float sum = 0;
        for (int head = 0; head < heads; head++)
            sum += cd_sigmoid(cd_get(call->in[head], number, pixel, 0));
        grid->logits[(pixel / side + 1) * grid->width + pixel % side + 1] = sum / (float)heads;
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    *cd_list_count(call->out) = 0;
#pragma omp parallel for schedule(dynamic) num_threads(device->threads)
    for (int number = 0; number < call->mask_count; number++) {
        cd_mask_work work = cd_mask_work_of_thread(device, cd_pasted_grid_shape(call->in[0]));
        cd_mask_frame frame = cd_pasted_frame(&call->mask_requests[number], call->in[0].width);
        cp_rect cells = {0, 0, work.grid.width, work.grid.height};
        fill_grid(call, number, &work.grid);
        for (int x = 0; x < cells.x2; x++)
            cd_find_column_span(&work.grid, cells, x, frame.threshold);
        cd_list_mask_runs(call, number, &frame, &work);
    }
}

const cd_kernel TWIN(cd_cpu_paste_masks) = {
    .operation = "paste_masks", .forward = forward, .scratch_bytes = scratch_bytes};
