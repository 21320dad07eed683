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
    double most_width = grown(custom, sample->width), most_height = grown(custom, sample->height);
    double args[CP_MAX_ARGS];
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
    double rounding =
        scale > 1 ? 1.0 / CP_MIN(bounds->least.width, bounds->least.height) : 0; /* of the sides */
    cp_bounds_scale(bounds, 0, scale + rounding);
    bounds->room.nodes = cp_size_add(bounds->room.nodes, 32); /* 16 pads and 16 recolourings */
    bounds->least = (cp_size){1, 1};
    bounds->most = (cp_size){cp_to_side(grown(custom, bounds->most.width)),
                             cp_to_side(grown(custom, bounds->most.height))};
}

const cp_op cp_op_custom = {.apply = apply, .bound = bound};
