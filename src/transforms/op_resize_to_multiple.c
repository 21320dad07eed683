#include "transforms/op.h"

static cp_size rounded_up(const cp_step *step, cp_size size)
{
    int divisor = cp_arg_int(step, 0);
    return (cp_size){cp_to_side(cp_divide_up(size.width, divisor) * divisor),
                     cp_to_side(cp_divide_up(size.height, divisor) * divisor)};
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_size size = rounded_up(step, cp_sample_size(sample));
    cp_sample_resize(sample, size.width, size.height);
    return true;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    double shortest = CP_MIN(bounds->least.width, bounds->least.height);
    cp_bounds_scale(bounds, 1, 1 + (cp_arg_int(step, 0) - 1) / shortest);
    bounds->least = rounded_up(step, bounds->least);
    bounds->most = rounded_up(step, bounds->most);
}

const cp_op cp_op_resize_to_multiple = {
    .name = "ResizeToMultiple",
    .help = "Stretches each side up to a multiple, so that no padding is needed, as in MMSegmentation.",
    .args =
        (const cp_arg[]){
            {"size_divisor", CP_ARG_NUMBER, "32", CP_PIXELS, .help = "what each side is a multiple of"}, {0}},
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply,
    .bound = bound,
};
