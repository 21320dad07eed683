/* Mosaic and CachedMosaic: four images around a random centre. */
#include "transforms/mixing.h"

enum { SCALE, CENTER, CLIP_BOXES, COLOR, CHANCE };

static const char *prepare_any(cp_step *step, cp_pipeline *pipeline, bool cached)
{
    step->chance = cp_arg_number(step, CHANCE);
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

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    cp_size scale = cp_arg_size(step, SCALE, 0);
    int x = (int)(cp_arg_draw(step, CENTER, sample) * scale.width);
    int y = (int)(cp_arg_draw(step, CENTER, sample) * scale.height);
    cp_sample_fit_within(sample, scale);
    cp_node *last = &sample->nodes[sample->root];
    cp_node *mosaic = cp_sample_wrap(sample, CP_NODE_PLACE);
    if (!mosaic)
        return false;
    cp_arg_color(step, COLOR, mosaic->paint.rgb);
    last->place = cp_affine_shift(x - sample->width, y - sample->height);
    cp_sample_move_labels(sample, last->place);
    for (int corner = 1; corner < 4; corner++) {
        cp_sample partner;
        if (!cp_pipeline_plan_partner(pipeline, step, sample, &partner))
            return false;
        cp_sample_fit_within(&partner, scale);
        last->next = cp_sample_take_partner(sample, &partner, corner % 2 ? x : x - partner.width,
                                            corner / 2 ? y : y - partner.height);
        last = &sample->nodes[last->next];
    }
    cp_sample_move(sample, CP_IDENTITY, (cp_size){2 * scale.width, 2 * scale.height});
    cp_sample_crop_labels(sample, cp_arg_int(step, CLIP_BOXES));
    return true;
}

static void bound_partner(const cp_step *step, cp_bounds *partner)
{
    cp_bound_fit_within(partner, cp_arg_size(step, SCALE, 0));
}

static void bound_mix(const cp_step *step, cp_bounds *bounds, const cp_bounds *partner)
{
    cp_size scale = cp_arg_size(step, SCALE, 0);
    bound_partner(step, bounds);
    cp_bounds_add(bounds, partner, 3);
    bounds->least = bounds->most = (cp_size){cp_to_side(2 * scale.width), cp_to_side(2 * scale.height)};
}

#define MOSAIC_ARGS                                                                               \
    [SCALE] = {"img_scale", CP_ARG_PAIR, "[640, 640]", CP_PIXELS,                                 \
               .help = "size that each image is fitted into; the output is twice this"},          \
    [CENTER] = {"center_ratio_range", CP_ARG_PAIR, "[0.5, 1.5]", .max = 2,                        \
                .help = "where the four meet, in units of img_scale"},                            \
    [CLIP_BOXES] = {"bbox_clip_border", CP_ARG_BOOL, "true", .help = "clip boxes to the sample"}, \
    [COLOR] = {"pad_val", CP_ARG_COLOR, "114", .max = 255, .help = "BGR"},                        \
    [CHANCE] = CP_PROB_ARG("prob", "1")

const cp_op cp_op_mosaic = {
    .name = "Mosaic",
    .help = "Places the sample and three partners around a random centre. The partners go through the steps "
            "before the first mixing step, as under MultiImageMixDataset.",
    .differences = "Masks are transformed too. Boxes scale exactly with their image, whereas MMDetection's "
                   "ignore the rounding of its size.",
    .args = (const cp_arg[]){MOSAIC_ARGS, {0}},
    .prepare = prepare,
    .apply = apply,
    .bound_partner = bound_partner,
    .bound_mix = bound_mix,
};

const cp_op cp_op_cached_mosaic = {
    .name = "CachedMosaic",
    .help = "Works as Mosaic, but the partners go through all earlier steps.",
    .differences = CP_CACHE_DIFFERENCES,
    .args = (const cp_arg[]){MOSAIC_ARGS, CP_CACHE_ARGS, {0}},
    .prepare = prepare_cached,
    .apply = apply,
    .bound_partner = bound_partner,
    .bound_mix = bound_mix,
};
