#include "transforms/op.h"

enum { MAX_SIDE };

static double factor_for(const cp_step *step, cp_size size)
{
    return fmin(cp_arg_number(step, MAX_SIDE) / CP_MAX(size.width, size.height), 1);
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    double factor = factor_for(step, cp_sample_size(sample));
    cp_size size = cp_size_rescaled(cp_sample_size(sample), factor, factor);
    cp_sample_resize(sample, size.width, size.height);
    return true;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    double low = factor_for(step, bounds->most), high = factor_for(step, bounds->least);
    int side = cp_arg_int(step, MAX_SIDE);
    cp_bounds_scale(bounds, low, 1);
    bounds->least = cp_size_rescaled(bounds->least, low, low);
    bounds->most = cp_size_smaller(cp_size_rescaled(bounds->most, high, high), (cp_size){side, side});
}

const cp_op cp_op_limit_size = {
    .name = "LimitSize",
    .help = "Shrinks a sample whose long side exceeds max_side, keeping its aspect ratio. MMDetection has no "
            "such step.",
    .args =
        (const cp_arg[]){
            {"max_side", CP_ARG_NUMBER, CP_PIXELS, .required = true, .help = "limit on the long side"}, {0}},
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply,
    .bound = bound,
};
