/* What the transforms' declarations share. */
#include "transforms/op.h"

const char *cp_prepare_color(cp_step *step, int arg, const cp_pipeline *pipeline)
{
    double *color = step->values[arg].numbers, blue = color[0];
    for (int c = 0; c < 3 && !pipeline->normalizes; c++)
        if (color[c] < 0)
            return "before Normalize, colours run from 0 to 255";
    if (!pipeline->is_rgb) {
        color[0] = color[2];
        color[2] = blue;
    }
    return NULL;
}

void cp_arg_color(const cp_step *step, int arg, float rgb[3])
{
    for (int c = 0; c < 3; c++)
        rgb[c] = (float)step->values[arg].numbers[c];
}

const char *cp_prepare_mean_color(cp_step *step, int arg, bool reversed, const cp_pipeline *pipeline)
{
    double *color = step->values[arg].numbers, given[3] = {color[0], color[1], color[2]};
    for (int c = 0; c < 3; c++) {
        double level = given[reversed ? 2 - c : c];
        color[c] = pipeline->normalizes ? level : floor(level);
    }
    return cp_prepare_color(step, arg, pipeline);
}

void cp_bound_picture(const cp_step *step, cp_bounds *bounds)
{
    (void)step;
    cp_bounds_bake(bounds);
}

const char *cp_require_bytes(const cp_pipeline *pipeline)
{
    return pipeline->normalizes ? "it works on 8-bit colour, so put it before Normalize" : NULL;
}

const char *cp_prepare_bytes(cp_step *step, cp_pipeline *pipeline)
{
    (void)step;
    return cp_require_bytes(pipeline);
}

const char *cp_count_turn(cp_pipeline *pipeline)
{
    return ++pipeline->turns > CP_MOST_TURNS ? "a pipeline has at most 6 steps that turn or shear" : NULL;
}

double cp_turned_span(const cp_step *step, int angles)
{
    double radians = fmin(cp_arg_farthest(step, angles, 0), 45) * CP_PI / 180;
    return cos(radians) + sin(radians);
}

const char *cp_prepare_chance(cp_step *step, cp_pipeline *pipeline)
{
    (void)pipeline;
    step->weight = cp_arg_number(step, CP_CHANCE);
    step->chance = cp_arg_int(step, CP_ALWAYS) ? 1 : step->weight;
    return NULL;
}
