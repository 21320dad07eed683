#include "transforms/albu.h"

bool cp_border_is_2x(const cp_step *step)
{
    return cp_arg_given(step, CP_BORDER_FILL) || cp_arg_given(step, CP_BORDER_FILL_MASK);
}

const char *cp_prepare_border(cp_step *step, cp_pipeline *pipeline, cp_border usual)
{
    cp_prepare_chance(step, pipeline);
    if (!cp_arg_given(step, CP_BORDER_MODE) || step->values[CP_BORDER_MODE].is_fallback)
        step->values[CP_BORDER_MODE].numbers[0] = usual;
    if (cp_arg_given(step, CP_BORDER_FILL))
        step->values[CP_BORDER_VALUE] = step->values[CP_BORDER_FILL];
    if (cp_arg_int(step, CP_BORDER_MODE) != CP_BORDER_REPLICATE)
        return cp_prepare_color(step, CP_BORDER_VALUE, pipeline);
    pipeline->pictures++;
    return cp_require_bytes(pipeline);
}

cp_warp cp_bordered_warp(const cp_step *step, cp_affine map, cp_size size)
{
    cp_warp warp = {.map = map,
                    .size = size,
                    .border = (cp_border)cp_arg_int(step, CP_BORDER_MODE),
                    .clip_boxes = true,
                    .ignore_repeats = cp_arg_int(step, CP_BORDER_REPEATS)};
    cp_arg_color(step, CP_BORDER_VALUE, warp.rgb);
    return warp;
}

static double tiles_along(double reach, int side)
{
    double beyond = fmax(reach - side / 2.0, 0);
    return 2 * (floor((beyond + 1) / CP_MAX(side - 1, 1)) + 1) + 1;
}

void cp_bound_border(const cp_step *step, cp_bounds *bounds, double across, double down)
{
    double tiles = tiles_along(across, bounds->least.width) * tiles_along(down, bounds->least.height);
    cp_bound_warp_border(bounds, (cp_border)cp_arg_int(step, CP_BORDER_MODE), tiles,
                         cp_arg_int(step, CP_BORDER_REPEATS));
}

bool cp_prepare_range(cp_step *step, int arg, double least)
{
    cp_value *range = &step->values[arg];
    if (range->count == 1) {
        range->numbers[1] = range->numbers[0];
        range->numbers[0] = least;
    }
    return range->count <= 2 && range->numbers[0] <= range->numbers[1];
}

int cp_arg_draw_int(const cp_step *step, int arg, cp_sample *sample)
{
    cp_size ends = cp_arg_size(step, arg, 0);
    return cp_random_int(&sample->random, CP_MIN(ends.width, ends.height), CP_MAX(ends.width, ends.height));
}
