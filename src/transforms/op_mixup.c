/* MixUp and CachedMixUp: the mean of the sample and another, with the labels of both. */
#include "transforms/mixing.h"

enum { SCALE, RATIOS, FLIP, COLOR, TRIES, CLIP_BOXES, CHANCE };

static const char *prepare_any(cp_step *step, cp_pipeline *pipeline, bool cached)
{
    const double *ratios = step->values[RATIOS].numbers;
    if (ratios[0] > ratios[1])
        return "put the smaller number of ratio_range first";
    pipeline->pictures += 2;
    step->chance = cached ? cp_arg_number(step, CHANCE) : 1;
    const char *fault = cp_prepare_mix(step, pipeline, cached);
    return fault ? fault : cp_prepare_color(step, COLOR, pipeline);
}

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    return prepare_any(step, pipeline, false);
}

static const char *prepare_cached(cp_step *step, cp_pipeline *pipeline)
{
    return prepare_any(step, pipeline, true);
}

/* As in MMDetection, the last offset is never drawn, and flip_ratio is the chance of no flip. */
static void shape_partner(const cp_step *step, cp_sample *sample, cp_sample *partner)
{
    float rgb[3];
    cp_arg_color(step, COLOR, rgb);
    cp_size scale = cp_arg_size(step, SCALE, 0);
    cp_size size = cp_size_scaled(scale, cp_arg_draw(step, RATIOS, sample));
    cp_sample_fit_within(partner, scale);
    cp_sample_pad_with(partner, (cp_rect){0, 0, scale.width, scale.height}, rgb);
    cp_sample_resize(partner, size.width, size.height);
    if (cp_sample_random(sample) >= cp_arg_number(step, FLIP))
        cp_sample_flip(partner, true, false);
    size = cp_size_larger(size, cp_sample_size(sample));
    cp_sample_pad_with(partner, (cp_rect){0, 0, size.width, size.height}, rgb);
    int x = (int)(cp_sample_random(sample) * (size.width - sample->width));
    int y = (int)(cp_sample_random(sample) * (size.height - sample->height));
    cp_sample_crop_to(partner, cp_rect_shift(cp_sample_canvas(sample), x, y), cp_arg_int(step, CLIP_BOXES));
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    cp_sample partner = {0};
    for (int try = 0; try < cp_arg_int(step, TRIES) && !partner.labelled_count; try++)
        if (!cp_pipeline_plan_partner(pipeline, step, sample, &partner))
            return false;
    if (!partner.labelled_count)
        return true;
    shape_partner(step, sample, &partner);
    cp_sample_set_layer_roles(&partner, CP_LAYER_BLENDED);
    sample->nodes[sample->root].next = cp_sample_take_partner(sample, &partner, 0, 0);
    cp_sample_wrap(sample, CP_NODE_BLEND);
    return true;
}

static void bound_partner(const cp_step *step, cp_bounds *partner)
{
    const double *ratios = step->values[RATIOS].numbers;
    cp_size scale = cp_arg_size(step, SCALE, 0);
    cp_bound_fit_within(partner, scale);
    partner->least = partner->most = scale;
    cp_bound_resize(partner, cp_size_scaled(scale, ratios[0]), cp_size_scaled(scale, ratios[1]), false);
    partner->room.nodes = cp_size_add(partner->room.nodes, 2);
}

/* clang-format off */
#define MIXUP_ARGS \
    [SCALE] = {"img_scale", CP_ARG_PAIR, "[640, 640]", CP_PIXELS, \
               .help = "size that the partner is fitted into"}, \
    [RATIOS] = {"ratio_range", CP_ARG_PAIR, "[0.5, 1.5]", .min = 0.001, .max = 1000, \
                .help = "the partner's scale jitter"}, \
    [FLIP] = {"flip_ratio", CP_ARG_NUMBER, "0.5", .max = 1, \
              .help = "despite its name, the probability of no flip"}, \
    [COLOR] = {"pad_val", CP_ARG_COLOR, "114", .max = 255, .help = "BGR"}, \
    [TRIES] = {"max_iters", CP_ARG_NUMBER, "15", .min = 1, .max = 1000, .whole = true, \
               .help = "tries to find a partner with instances"}, \
    [CLIP_BOXES] = {"bbox_clip_border", CP_ARG_BOOL, "true", .help = "clip its boxes to the sample"}
/* clang-format on */

const cp_op cp_op_mixup = {
    .name = "MixUp",
    .help = "Averages the sample with a partner, chosen as in Mosaic, and keeps the labels of both.",
    .differences = "Masks are transformed too. The semantic map stays the sample's own.",
    .args = (const cp_arg[]){MIXUP_ARGS, {0}},
    .prepare = prepare,
    .apply = apply,
    .bound_partner = bound_partner,
    .bound_mix = cp_bound_one_partner,
};

const cp_op cp_op_cached_mixup = {
    .name = "CachedMixUp",
    .help = "Works as MixUp, but the partner goes through all earlier steps.",
    .differences = CP_CACHE_DIFFERENCES,
    .args = (const cp_arg[]){MIXUP_ARGS, [CHANCE] = CP_PROB_ARG("prob", "1"), CP_CACHE_ARGS, {0}},
    .prepare = prepare_cached,
    .apply = apply,
    .bound_partner = bound_partner,
    .bound_mix = cp_bound_one_partner,
};
