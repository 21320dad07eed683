#include "transforms/op.h"

static double factor_for(const cp_step *step, cp_size size)
{
    return fmin(cp_arg_number(step, 0) / CP_MAX(size.width, size.height), 1);
}

static cp_size shrunk(cp_size size, double factor)
{
    return (cp_size){CP_MAX(cp_floor(size.width * factor + 0.5), 1),
                     CP_MAX(cp_floor(size.height * factor + 0.5), 1)};
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_size size = {sample->width, sample->height};
    size = shrunk(size, factor_for(step, size));
    cp_sample_resize(sample, size.width, size.height);
    return true;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    cp_size most = shrunk(bounds->most, factor_for(step, bounds->least));
    bounds->least = shrunk(bounds->least, factor_for(step, bounds->most));
    cp_bounds_scale(bounds, factor_for(step, bounds->most), 1);
    bounds->most =
        (cp_size){CP_MIN(most.width, cp_arg_int(step, 0)), CP_MIN(most.height, cp_arg_int(step, 0))};
}

const cp_op cp_op_limit_size = {
    .name = "LimitSize",
    .help = "Not in MMDetection. Shrinks a sample that is too large, keeping its shape, and leaves the "
            "others as they are.",
    .args =
        (const cp_arg[]){
            {"max_side", CP_ARG_NUMBER, CP_PIXELS, .required = true, .help = "of the longer side"}, {0}},
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply,
    .bound = bound,
};
