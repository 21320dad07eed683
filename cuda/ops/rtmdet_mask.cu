/* All the masks of a call in one launch. A block takes one mask at a time, with its own grid of logits
 * [height, width] in the scratch, of which it makes only the cells that the frame needs. */
#include "ops/masks/mask_list.cuh"
#include "ops/rtmdet/mask_network.cuh"

extern "C" {
#include "model/ops/rtmdet_mask.h"
}

static __device__ void make_logits(const cd_head &head, int prior_number, const cd_logit_grid &grid,
                                   cp_rect cells)
{
    __shared__ mask_kernel kernel;
    cd_prior prior = cd_prior_at(&head, prior_number);
    share_kernel(head, 0, prior, kernel);
    int left = cells.x1 / QUAD * QUAD;
    int across = cp_divide_up(cells.x2 - left, QUAD);
    for (int quad = threadIdx.x; quad < across * (cells.y2 - cells.y1); quad += blockDim.x) {
        int x = left + quad % across * QUAD;
        int y = cells.y1 + quad / across;
        cell_channels<QUAD> features;
        UNROLLED_FOR (c, QUAD)
            features.cell[c] = load(head.mask_features, y * grid.width + x + c);
        *(four *)&grid.logits[y * grid.width + x] =
            mask_logits(kernel, coordinates_of<QUAD>(prior, head.mask_stride, x, y), features);
    }
    __syncthreads();
}

static __global__ void __launch_bounds__(THREADS)
    decode_masks(IN_PLACE cd_head head, cd_gpu_mask_work work, int masks, cd_tensor list)
{
    cd_logit_grid grid = grid_of_block(work, head.mask_features);
    for (int number = blockIdx.x; number < masks; number += gridDim.x) {
        const cd_mask_request &request = work.requests[number];
        cp_rect cells = cd_frame_cells(&request.frame, &grid);
        make_logits(head, request.detection.prior, grid, cells);
        list_mask(grid, cells, request.frame, list, number, masks);
    }
}

static void forward(cd_device *device, const cd_call *call)
{
    cd_gpu_mask_work work;
    cd_carve_gpu_rtmdet_mask(&work, call, device->layout.scratch);
    int blocks = begin_masks(device, call, work);
    LAUNCH(device, decode_masks, blocks, THREADS, cd_head_of(call->in, CD_MASK_OUTPUTS), work,
           call->mask_count, call->out);
}

const cd_kernel cd_cuda_rtmdet_mask = {.operation = "rtmdet_mask", .forward = forward};
