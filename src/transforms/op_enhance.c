/* The colour members of MMDetection's AutoAugment and RandAugment. */
#include "image/colors.h"
#include "transforms/magnitude.h"

enum { LEVELS = 256 };

static const cp_arg factor_args[] = {CP_MAGNITUDE_ARGS("0.1", "1.9", 2, "a factor; 1 changes nothing"), {0}};
static const cp_arg chance_args[] = {
    [CP_PROB] = CP_PROB_ARG("prob", "1"),
    [CP_LEVEL] = {"level", .kind = CP_ARG_UNUSED},
    [CP_MIN_MAG] = {"min_mag", .kind = CP_ARG_UNUSED},
    [CP_MAX_MAG] = {"max_mag", .kind = CP_ARG_UNUSED},
    {0},
};

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    const char *fault = cp_prepare_magnitude(step);
    return fault ? fault : cp_require_bytes(pipeline);
}

/* ---- Pixel by pixel ---- */

static bool apply_color(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    double factor = cp_draw_magnitude(step, sample);
    cp_sample_recolor(sample, cp_scale_saturation, &factor, 1);
    return true;
}

const cp_op cp_op_color = {
    .name = "Color",
    .help = "Scales the saturation.",
    .args = factor_args,
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_color,
};

static bool apply_brightness(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_sample_recolor(sample, cp_scale_levels, (double[]){cp_draw_magnitude(step, sample), 0}, 2);
    return true;
}

const cp_op cp_op_brightness = {
    .name = "Brightness",
    .help = "Multiplies every pixel value.",
    .args = factor_args,
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_brightness,
};

static void invert_from(cp_sample *sample, double threshold)
{
    uint8_t table[LEVELS];
    for (int level = 0; level < LEVELS; level++)
        table[level] = (uint8_t)(level < threshold ? level : 255 - level);
    cp_sample_map_levels(sample, table);
}

static bool apply_invert(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)step, (void)pipeline;
    invert_from(sample, 0);
    return true;
}

const cp_op cp_op_invert = {
    .name = "Invert",
    .help = "Subtracts every pixel value from 255.",
    .args = chance_args,
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_invert,
};

static bool apply_solarize(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    invert_from(sample, cp_draw_magnitude(step, sample));
    return true;
}

const cp_op cp_op_solarize = {
    .name = "Solarize",
    .help = "Inverts the pixel values from a threshold up.",
    .args = (const cp_arg[]){CP_MAGNITUDE_ARGS("0", "256", 256, "the threshold"), {0}},
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_solarize,
};

static bool apply_solarize_add(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    double shift = cp_draw_magnitude(step, sample);
    uint8_t table[LEVELS];
    for (int level = 0; level < LEVELS; level++)
        table[level] = cp_level_below(level < 128 ? level + shift : level);
    cp_sample_map_levels(sample, table);
    return true;
}

const cp_op cp_op_solarize_add = {
    .name = "SolarizeAdd",
    .help = "Adds to the pixel values below 128.",
    .args = (const cp_arg[]){CP_MAGNITUDE_ARGS("0", "110", 110, "pixel values"), {0}},
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_solarize_add,
};

static bool apply_posterize(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    int lost_bits = 8 - cp_ceil(cp_draw_magnitude(step, sample));
    uint8_t table[LEVELS];
    for (int level = 0; level < LEVELS; level++)
        table[level] = (uint8_t)(level >> lost_bits << lost_bits);
    cp_sample_map_levels(sample, table);
    return true;
}

const cp_op cp_op_posterize = {
    .name = "Posterize",
    .help = "Keeps only the highest bits of each pixel value.",
    .args = (const cp_arg[]){CP_MAGNITUDE_ARGS("0", "4", 8, "bits, rounded up"), {0}},
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_posterize,
};

/* ---- On the sample as a picture ---- */

static const char *prepare_picture(cp_step *step, cp_pipeline *pipeline)
{
    pipeline->pictures++;
    return prepare(step, pipeline);
}

static bool apply_contrast(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_filter filter = {.kind = CP_FILTER_WHOLE_CONTRAST, .factor = cp_draw_magnitude(step, sample)};
    cp_sample_bake(sample, CP_NODE_FILTER, filter);
    return true;
}

const cp_op cp_op_contrast = {
    .name = "Contrast",
    .help = "Scales the contrast about the sample's mean grey.",
    .args = factor_args,
    .prepare = prepare_picture,
    .apply = apply_contrast,
    .bound = cp_bound_picture,
};

static const char *prepare_sharpness(cp_step *step, cp_pipeline *pipeline)
{
    pipeline->pictures++; /* it cannot work in place */
    return prepare_picture(step, pipeline);
}

static bool apply_sharpness(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_filter filter = {.kind = CP_FILTER_SHARPNESS, .side = 3, .factor = cp_draw_magnitude(step, sample)};
    cp_sample_bake(sample, CP_NODE_FILTER, filter);
    return true;
}

const cp_op cp_op_sharpness = {
    .name = "Sharpness",
    .help = "Scales the difference from a smoothed copy.",
    .args = factor_args,
    .prepare = prepare_sharpness,
    .apply = apply_sharpness,
    .bound = cp_bound_picture,
};

static bool apply_equalize(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)step, (void)pipeline;
    cp_sample_bake(sample, CP_NODE_FILTER, (cp_filter){.kind = CP_FILTER_EQUALIZE});
    return true;
}

const cp_op cp_op_equalize = {
    .name = "Equalize",
    .help = "Flattens each channel's histogram.",
    .args = chance_args,
    .prepare = prepare_picture,
    .apply = apply_equalize,
    .bound = cp_bound_picture,
};

static bool apply_auto_contrast(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)step, (void)pipeline;
    cp_sample_bake(sample, CP_NODE_FILTER, (cp_filter){.kind = CP_FILTER_AUTO_CONTRAST});
    return true;
}

const cp_op cp_op_auto_contrast = {
    .name = "AutoContrast",
    .help = "Stretches each channel to run from 0 to 255.",
    .args = chance_args,
    .prepare = prepare_picture,
    .apply = apply_auto_contrast,
    .bound = cp_bound_picture,
};
