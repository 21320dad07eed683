/* PhotoMetricDistortion and RandomBrightnessContrast. */
#include "image/colors.h"
#include "transforms/op.h"

enum { BRIGHTNESS, CONTRASTS, SATURATIONS, HUE };

static double half_the_time(cp_sample *sample, double value, double otherwise)
{
    return cp_random_int(&sample->random, 0, 1) ? value : otherwise;
}

static bool apply_distortion(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_random *random = &sample->random;
    double values[CP_DISTORTION_VALUES];
    values[CP_BRIGHTNESS] =
        half_the_time(sample, cp_random_between(random, -1, 1) * cp_arg_number(step, BRIGHTNESS), 0);
    double contrast = half_the_time(sample, cp_arg_draw(step, CONTRASTS, sample), 1);
    bool early = cp_random_int(random, 0, 1);
    values[CP_EARLY_CONTRAST] = early ? contrast : 1;
    values[CP_LATE_CONTRAST] = early ? 1 : contrast;
    values[CP_SATURATION] = half_the_time(sample, cp_arg_draw(step, SATURATIONS, sample), 1);
    values[CP_HUE] = half_the_time(sample, cp_random_between(random, -1, 1) * cp_arg_number(step, HUE), 0);
    values[CP_CHANNEL_ORDER] = half_the_time(sample, cp_random_int(random, 0, 5), 0);
    cp_sample_recolor(sample, cp_distort_colors, values, CP_DISTORTION_VALUES);
    return true;
}

const cp_op cp_op_photo_metric_distortion = {
    .name = "PhotoMetricDistortion",
    .help =
        "Changes brightness, contrast, saturation and hue, and shuffles the channels, each half the time.",
    .differences = "The result is rounded and clipped to 8 bits, whereas MMDetection's stays float32.",
    .args =
        (const cp_arg[]){
            [BRIGHTNESS] = {"brightness_delta", CP_ARG_NUMBER, "32", .max = 255, .help = "maximum shift"},
            [CONTRASTS] = {"contrast_range", CP_ARG_PAIR, "[0.5, 1.5]", .max = 100, .help = "factors"},
            [SATURATIONS] = {"saturation_range", CP_ARG_PAIR, "[0.5, 1.5]", .max = 100, .help = "factors"},
            [HUE] = {"hue_delta", CP_ARG_NUMBER, "18", .max = 360, .help = "maximum degrees"},
            {0},
        },
    .prepare = cp_prepare_bytes,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_distortion,
};

enum { SHIFTS = CP_CHANCE_ARG_COUNT, GAINS, BY_MAX };

static const char *prepare_levels(cp_step *step, cp_pipeline *pipeline)
{
    cp_prepare_chance(step, pipeline);
    return cp_arg_int(step, BY_MAX)
               ? cp_require_bytes(pipeline)
               : "brightness by the image's mean is not supported, so set brightness_by_max to true";
}

static bool apply_levels(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    double gain = 1 + cp_arg_draw(step, GAINS, sample), shift = 255 * cp_arg_draw(step, SHIFTS, sample);
    cp_sample_recolor(sample, cp_scale_levels, (double[]){gain, shift}, 2);
    return true;
}

const cp_op cp_op_random_brightness_contrast = {
    .name = "RandomBrightnessContrast",
    .help = "Multiplies every pixel value, then adds to it.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [SHIFTS] = {"brightness_limit", CP_ARG_LIMIT, "0.2", .min = -1, .max = 1,
                        .help = "fraction of 255"},
            [GAINS] = {"contrast_limit", CP_ARG_LIMIT, "0.2", .min = -100, .max = 100, .help = "added to 1"},
            [BY_MAX] = {"brightness_by_max", CP_ARG_BOOL, "true", .help = "must be true"},
            {0},
        },
    .prepare = prepare_levels,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_levels,
};
