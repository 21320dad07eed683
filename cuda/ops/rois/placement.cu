#include "ops/rois/placement.cuh"

/* A bin's number of samples is a length rounded up, so that length must have the CPU's bits. */
#include "without_fma.cuh"

struct pyramid_strides {
    int levels, strides[CD_MAX_LEVELS];
};

static __global__ void place_rois(cd_roi_align_settings settings, IN_PLACE pyramid_strides pyramid,
                                  cd_tensor list, cd_gpu_placed_roi *all)
{
    FOR_EACH (number, *cd_list_count(list)) {
        const float *box = cd_rois_of(list)[number].box;
        int level = cd_level_of_roi(&settings, box, pyramid.levels);
        cd_roi_grid grid = cd_grid_of_roi(&settings, box, pyramid.strides[level]);
        float half_width = grid.bin[0] * (float)settings.side / 2;
        float half_height = grid.bin[1] * (float)settings.side / 2;
        float x = cd_grid_x(&grid, grid.start[0] + half_width, grid.start[1] + half_height);
        float y = cd_grid_y(&grid, grid.start[0] + half_width, grid.start[1] + half_height);
        float reach_x = fabsf(half_width * grid.cosine) + fabsf(half_height * grid.sine) + SAMPLE_REACH;
        float reach_y = fabsf(half_width * grid.sine) + fabsf(half_height * grid.cosine) + SAMPLE_REACH;
        all[number] = {level, {x - reach_x, y - reach_y, x + reach_x, y + reach_y}, grid};
    }
}

const cd_gpu_placed_roi *cd_cuda_place_rois(cd_device *device, const cd_call *call)
{
    cd_roi_align_settings settings = *(const cd_roi_align_settings *)call->node->settings;
    pyramid_strides pyramid = {};
    pyramid.levels = call->node->input_count - 1;
    for (int level = 0; level < pyramid.levels; level++)
        pyramid.strides[level] = call->capacity->graph->values[call->node->inputs[1 + level]].stride;
    cd_gpu_placed_roi *placed = (cd_gpu_placed_roi *)device->layout.scratch;
    LAUNCH_FOR_EACH(device, place_rois, call->in[0].height, settings, pyramid, call->in[0], placed);
    return placed;
}
