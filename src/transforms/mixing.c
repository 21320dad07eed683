#include "transforms/mixing.h"

const char *cp_prepare_mix(cp_step *step, cp_pipeline *pipeline, bool after_earlier_mixes)
{
    if (pipeline->mixes == CP_MOST_MIXES)
        return "a pipeline has at most 8 steps that mix images";
    step->mix = pipeline->mixes++;
    step->partner_stop = after_earlier_mixes ? step : pipeline->steps;
    while (!step->partner_stop->op->bound_mix)
        step->partner_stop++;
    return cp_require_bytes(pipeline);
}

void cp_bound_one_partner(const cp_step *step, cp_bounds *bounds, const cp_bounds *partner)
{
    (void)step;
    cp_bounds_add(bounds, partner, 1);
}

void cp_sample_fit_within(cp_sample *sample, cp_size frame)
{
    cp_size size = cp_size_scaled(cp_sample_size(sample), cp_fitting_factor(cp_sample_size(sample), frame));
    cp_sample_resize(sample, size.width, size.height);
}

void cp_bound_fit_within(cp_bounds *bounds, cp_size frame)
{
    double low = cp_fitting_factor(bounds->most, frame), high = cp_fitting_factor(bounds->least, frame);
    /* A side never falls below one pixel. */
    cp_bounds_scale(bounds, low, fmax(high, 1.0 / CP_MIN(bounds->least.width, bounds->least.height)));
    bounds->least = cp_size_scaled(bounds->least, low);
    bounds->most = cp_size_smaller(cp_size_scaled(bounds->most, high), frame);
}

void cp_sample_set_layer_roles(cp_sample *sample, cp_layer_role role)
{
    for (cp_layer *layer = sample->layers; layer < sample->layers + sample->layer_count; layer++)
        if (layer->role == CP_LAYER_SHOWN || (layer->role == CP_LAYER_PASTED && role == CP_LAYER_BLENDED))
            layer->role = role;
}
