/* All the masks of a call in one launch. A block takes one mask at a time, and makes its grid
 * [side + 2, side + 2] in the scratch: the mean of the heads' sigmoids, within a border of zeros. */
#include "ops/masks/mask_list.cuh"

extern "C" {
#include "model/ops/paste_masks.h"
#include "model/ops/rois/box_head.h"
}

struct mask_heads {
    cd_tensor logits[CD_MOST_STAGES];
    int count;
};

static __device__ float probability_at(const mask_heads &heads, int number, int x, int y)
{
    int side = heads.logits[0].width;
    if (x < 0 || x >= side || y < 0 || y >= side)
        return 0;
    float sum = 0;
    for (int head = 0; head < heads.count; head++)
        sum += cd_sigmoid(element(heads.logits[head], row_at(heads.logits[head], number, y * side + x), 0));
    return sum / (float)heads.count;
}

static __global__ void WITH_SPARE_REGISTERS paste(IN_PLACE mask_heads heads, cd_gpu_mask_work work, int masks,
                                                  cd_tensor list)
{
    cd_logit_grid grid = grid_of_block(work, cd_pasted_grid_shape(heads.logits[0]));
    for (int number = blockIdx.x; number < masks; number += gridDim.x) {
        for (int cell = threadIdx.x; cell < grid.height * grid.width; cell += blockDim.x)
            grid.logits[cell] = probability_at(heads, number, cell % grid.width - 1, cell / grid.width - 1);
        __syncthreads();
        cd_mask_frame frame = cd_pasted_frame(&work.requests[number], heads.logits[0].width);
        list_mask(grid, {0, 0, grid.width, grid.height}, frame, list, number, masks);
        __syncthreads();
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    mask_heads heads = {};
    heads.count = call->node->input_count;
    memcpy(heads.logits, call->in, heads.count * sizeof(cd_tensor));
    cd_gpu_mask_work work;
    cd_carve_gpu_paste_masks(&work, call, device->layout.scratch);
    int blocks = begin_masks(device, call, work);
    LAUNCH(device, paste, blocks, THREADS, heads, work, call->mask_count, call->out);
}

const cd_kernel cd_cuda_paste_masks = {.operation = "paste_masks", .forward = forward};
