/* Albumentations' CLAHE, GaussNoise and ImageCompression, which work on the sample as a picture. */
#include "transforms/albu.h"

static const char *prepare_picture(cp_step *step, cp_pipeline *pipeline)
{
    cp_prepare_chance(step, pipeline);
    pipeline->pictures++;
    return cp_require_bytes(pipeline);
}

/* ---- CLAHE ---- */

enum { CLIP_LIMITS = CP_CHANCE_ARG_COUNT, GRID };

static const char *prepare_clahe(cp_step *step, cp_pipeline *pipeline)
{
    if (!cp_prepare_range(step, CLIP_LIMITS, 1))
        return "clip_limit is one number, or two with the smaller first";
    pipeline->has_clahe = true;
    return prepare_picture(step, pipeline);
}

static bool apply_clahe(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_size grid = cp_arg_size(step, GRID, 0);
    cp_clahe clahe = {.clip_limit = (float)cp_arg_draw(step, CLIP_LIMITS, sample),
                      .columns = grid.width,
                      .rows = grid.height};
    cp_sample_bake(sample, CP_NODE_FILTER, (cp_filter){.kind = CP_FILTER_CLAHE, .clahe = clahe});
    return true;
}

const cp_op cp_op_clahe = {
    .name = "CLAHE",
    .help = "Equalises the histogram of the lightness, tile by tile, with a limit on the contrast.",
    .differences = "It works on RGB, as HueSaturationValue does.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [CLIP_LIMITS] = {"clip_limit", CP_ARG_NUMBERS, "4", .min = 1, .max = 1000,
                             .help = "max (min is 1), or min and max"},
            [GRID] = {"tile_grid_size", CP_ARG_PAIR, "[8, 8]", .min = 1, .max = CP_MOST_CLAHE_TILES,
                      .whole = true, .help = "columns and rows"},
            {0},
        },
    .prepare = prepare_clahe,
    .apply = apply_clahe,
    .bound = cp_bound_picture,
};

/* ---- GaussNoise ---- */

enum { VARIANCES = CP_CHANCE_ARG_COUNT, MEAN, DEVIATIONS, MEANS, COARSENESS, PER_CHANNEL };

static bool noise_is_2x(const cp_step *step)
{
    return cp_arg_given(step, DEVIATIONS) || cp_arg_given(step, MEANS);
}

static const char *prepare_noise(cp_step *step, cp_pipeline *pipeline)
{
    if (noise_is_2x(step) && (cp_arg_given(step, VARIANCES) || cp_arg_given(step, MEAN)))
        return "give it either var_limit and mean, as in 1.x, or std_range and mean_range, as in 2.x";
    if (!cp_arg_given(step, VARIANCES))
        step->values[VARIANCES] = (cp_value){.count = 2, .numbers = {10, 50}};
    if (noise_is_2x(step) && !cp_arg_given(step, DEVIATIONS))
        step->values[DEVIATIONS] = (cp_value){.count = 2, .numbers = {0.2, 0.44}};
    if (!cp_prepare_range(step, VARIANCES, 0))
        return "var_limit is one number, or two with the smaller first";
    return prepare_picture(step, pipeline);
}

static bool apply_noise(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_noise noise = {.seed = cp_random_bits(&sample->random), .per_channel = cp_arg_int(step, PER_CHANNEL)};
    if (noise_is_2x(step)) {
        noise.toward_zero = true;
        noise.deviation = (float)(255 * cp_arg_draw(step, DEVIATIONS, sample));
        noise.mean = (float)(255 * cp_arg_draw(step, MEANS, sample));
    } else {
        noise.deviation = (float)sqrt(cp_arg_draw(step, VARIANCES, sample));
        noise.mean = (float)cp_arg_number(step, MEAN);
    }
    cp_sample_bake(sample, CP_NODE_FILTER, (cp_filter){.kind = CP_FILTER_NOISE, .noise = noise});
    return true;
}

const cp_op cp_op_gauss_noise = {
    .name = "GaussNoise",
    .help = "Adds Gaussian noise to every pixel.",
    .differences = "The noise is truncated at 3.7 standard deviations.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [VARIANCES] = {"var_limit", CP_ARG_NUMBERS, .max = 65025,
                           .help = "1.x: max variance, or min and max; default 10 to 50"},
            [MEAN] = {"mean", CP_ARG_NUMBER, .min = -255, .max = 255, .help = "1.x: in pixel values"},
            [DEVIATIONS] = {"std_range", CP_ARG_PAIR, .max = 1,
                            .help = "2.x: fraction of 255; default 0.2 to 0.44"},
            [MEANS] = {"mean_range", CP_ARG_PAIR, .min = -1, .max = 1, .help = "2.x: fraction of 255"},
            [COARSENESS] = {"noise_scale_factor", CP_ARG_NUMBER, "1", .min = 1, .max = 1,
                            .help = "2.x: must be 1"},
            [PER_CHANNEL] = {"per_channel", CP_ARG_BOOL, "true",
                             .help = "false gives all channels the same noise"},
            {0},
        },
    .prepare = prepare_noise,
    .apply = apply_noise,
    .bound = cp_bound_picture,
};

/* ---- ImageCompression ---- */

enum { LOWER = CP_CHANCE_ARG_COUNT, UPPER, QUALITIES };

static const char *prepare_compression(cp_step *step, cp_pipeline *pipeline)
{
    if (!cp_arg_given(step, QUALITIES))
        step->values[QUALITIES] =
            (cp_value){.count = 2, .numbers = {cp_arg_number(step, LOWER), cp_arg_number(step, UPPER)}};
    if (!cp_prepare_range(step, QUALITIES, 0))
        return "the least quality must not exceed the most";
    pipeline->has_jpeg = true;
    pipeline->pictures++; /* for the compressed bytes */
    return prepare_picture(step, pipeline);
}

static bool apply_compression(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    int quality = cp_arg_draw_int(step, QUALITIES, sample);
    cp_sample_bake(sample, CP_NODE_FILTER, (cp_filter){.kind = CP_FILTER_JPEG, .quality = quality});
    return true;
}

static const cp_arg compression_args[] = {
    CP_CHANCE_ARGS("0.5"),
    [LOWER] = {"quality_lower", CP_ARG_NUMBER, "99", .max = 100, .whole = true, .help = "1.x: min quality"},
    [UPPER] = {"quality_upper", CP_ARG_NUMBER, "100", .max = 100, .whole = true, .help = "1.x: max quality"},
    [QUALITIES] = {"quality_range", CP_ARG_PAIR, .max = 100, .whole = true, .help = "2.x: min and max"},
    {"compression_type", CP_ARG_CHOICE, "\"jpeg\"", .choices = CP_CHOICES("jpeg"), .numbered = true,
     .help = "1.x writes it as 0; WebP is not supported"},
    {0},
};

const cp_op cp_op_image_compression = {
    .name = "ImageCompression",
    .help = "Compresses the sample as a JPEG, and decodes it again.",
    .args = compression_args,
    .prepare = prepare_compression,
    .apply = apply_compression,
    .bound = cp_bound_picture,
};

const cp_op cp_op_jpeg_compression = {
    .name = "JpegCompression",
    .help = "This is ImageCompression's older name.",
    .args = compression_args,
    .prepare = prepare_compression,
    .apply = apply_compression,
    .bound = cp_bound_picture,
};
