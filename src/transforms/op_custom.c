/* Runs a user's cp_transform, and holds it to the worst case that it declares. */
#include "transforms/op.h"

static double grown(const cp_transform *custom, int side)
{
    return ceil(side * CP_MAX(custom->max_scale, 1)) + custom->max_padding;
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    const cp_transform *custom = &step->custom;
    double args[CP_MAX_ARGS], most_width = grown(custom, sample->width),
                              most_height = grown(custom, sample->height);
    for (int i = 0; i < CP_MAX_ARGS; i++)
        args[i] = cp_arg_number(step, i);
    bool accepted = custom->apply(sample, args, custom->user);
    if (sample->width > most_width || sample->height > most_height)
        sample->fault = "the sample grew past the transform's max_scale and max_padding, so raise them";
    return accepted;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    const cp_transform *custom = &step->custom;
    double scale = CP_MAX(custom->max_scale, 1);
    cp_bounds_scale(bounds, 0,
                    scale + (scale > 1) / (double)CP_MIN(bounds->least.width,
                                                         bounds->least.height)); /* sides are rounded */
    bounds->room.nodes = cp_size_add(bounds->room.nodes, 32);
    bounds->least = (cp_size){1, 1};
    bounds->most = (cp_size){(int)CP_MIN(grown(custom, bounds->most.width), CP_MAX_PLAN_SIDE + 1),
                             (int)CP_MIN(grown(custom, bounds->most.height), CP_MAX_PLAN_SIDE + 1)};
}

const cp_op cp_op_custom = {.apply = apply, .bound = bound};
