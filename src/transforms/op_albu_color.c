/* Albumentations' changes of colour. */
#include "image/colors.h"
#include "image/kernels.h"
#include "transforms/albu.h"

#define TRUE_COLORS "It works on RGB, whereas MMDetection's Albu passes BGR to code that expects RGB."

enum { FIRST = CP_CHANCE_ARG_COUNT, SECOND, THIRD };

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    cp_prepare_chance(step, pipeline);
    return cp_require_bytes(pipeline);
}

/* ---- HueSaturationValue and RGBShift ---- */

/* Albumentations rounds the shifted pixels down, which equals rounding the shifts down. */
static void shift_channels(const cp_step *step, cp_sample *sample, cp_recolor_fn shift)
{
    double shifts[3];
    for (int c = 0; c < 3; c++)
        shifts[c] = floor(cp_arg_draw(step, FIRST + c, sample));
    cp_sample_recolor(sample, shift, shifts, 3);
}

static bool apply_hsv(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    shift_channels(step, sample, pipeline->kernels->shift_hsv);
    return true;
}

const cp_op cp_op_hue_saturation_value = {
    .name = "HueSaturationValue",
    .help = "Adds random numbers in OpenCV's 8-bit HSV.",
    .differences = TRUE_COLORS " Grey pixels gain saturation too, as in 1.x.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [FIRST] = {"hue_shift_limit", CP_ARG_LIMIT, "20", .min = -180, .max = 180,
                       .help = "a full circle is 180"},
            [SECOND] = {"sat_shift_limit", CP_ARG_LIMIT, "30", .min = -255, .max = 255,
                        .help = "pixel values"},
            [THIRD] = {"val_shift_limit", CP_ARG_LIMIT, "20", .min = -255, .max = 255,
                       .help = "pixel values"},
            {0},
        },
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_hsv,
};

static bool apply_rgb(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    shift_channels(step, sample, cp_shift_levels);
    return true;
}

const cp_op cp_op_rgb_shift = {
    .name = "RGBShift",
    .help = "Adds a random number to each channel.",
    .differences = TRUE_COLORS,
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [FIRST] = {"r_shift_limit", CP_ARG_LIMIT, "20", .min = -255, .max = 255, .help = "pixel values"},
            [SECOND] = {"g_shift_limit", CP_ARG_LIMIT, "20", .min = -255, .max = 255, .help = "pixel values"},
            [THIRD] = {"b_shift_limit", CP_ARG_LIMIT, "20", .min = -255, .max = 255, .help = "pixel values"},
            {0},
        },
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_rgb,
};

/* ---- ColorJitter ---- */

enum { BRIGHTNESS = CP_CHANCE_ARG_COUNT, CONTRAST, SATURATION, HUE, JITTERS = 4 };

static bool changes_contrast(const cp_step *step)
{
    return step->values[CONTRAST].numbers[0] != 1 || step->values[CONTRAST].numbers[1] != 1;
}

static const char *prepare_jitter(cp_step *step, cp_pipeline *pipeline)
{
    for (int arg = BRIGHTNESS; arg < HUE; arg++) {
        cp_value *range = &step->values[arg];
        double spread = range->numbers[0];
        if (range->count == 1)
            *range = (cp_value){.count = 2, .numbers = {fmax(1 - spread, 0), 1 + spread}};
        if (!cp_prepare_range(step, arg, 0))
            return "brightness, contrast and saturation are each one number, or two with the smaller first";
    }
    pipeline->pictures += changes_contrast(step);
    return prepare(step, pipeline);
}

static void jitter(int arg, double amount, const cp_pipeline *pipeline, cp_sample *sample)
{
    if (amount == (arg == HUE ? 0 : 1))
        return;
    if (arg == BRIGHTNESS)
        cp_sample_recolor(sample, cp_scale_levels, (double[]){amount, 0}, 2);
    else if (arg == CONTRAST)
        cp_sample_bake(sample, CP_NODE_FILTER, (cp_filter){.kind = CP_FILTER_CONTRAST, .factor = amount});
    else if (arg == SATURATION)
        cp_sample_recolor(sample, cp_scale_saturation, &amount, 1);
    else
        cp_sample_recolor(sample, pipeline->kernels->shift_hsv, (double[]){floor(180 * amount), 0, 0}, 3);
}

static bool apply_jitter(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    int left[JITTERS] = {BRIGHTNESS, CONTRAST, SATURATION, HUE};
    for (int last = JITTERS - 1; last >= 0; last--) {
        int chosen = cp_random_int(&sample->random, 0, last);
        jitter(left[chosen], cp_arg_draw(step, left[chosen], sample), pipeline, sample);
        left[chosen] = left[last];
    }
    return true;
}

static void bound_jitter(const cp_step *step, cp_bounds *bounds)
{
    bounds->room.nodes = cp_size_add(bounds->room.nodes, JITTERS - 1);
    if (changes_contrast(step))
        cp_bounds_bake(bounds);
}

const cp_op cp_op_color_jitter = {
    .name = "ColorJitter",
    .help = "Changes brightness, contrast, saturation and hue, in a random order.",
    .differences = TRUE_COLORS,
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [BRIGHTNESS] = {"brightness", CP_ARG_NUMBERS, "0.2", .max = 100,
                            .help = "the factor's largest distance from 1, or its min and max"},
            [CONTRAST] = {"contrast", CP_ARG_NUMBERS, "0.2", .max = 100, .help = "as brightness"},
            [SATURATION] = {"saturation", CP_ARG_NUMBERS, "0.2", .max = 100, .help = "as brightness"},
            [HUE] = {"hue", CP_ARG_LIMIT, "0.2", .min = -0.5, .max = 0.5,
                     .help = "fraction of a full circle"},
            {0},
        },
    .prepare = prepare_jitter,
    .apply = apply_jitter,
    .bound = bound_jitter,
};

/* ---- RandomGamma, ToGray and ChannelShuffle ---- */

static bool apply_gamma(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    double gamma = cp_arg_draw(step, FIRST, sample) / 100;
    uint8_t table[256];
    for (int level = 0; level < 256; level++)
        table[level] = cp_level_below(pow(level / 255.0, gamma) * 255);
    cp_sample_map_levels(sample, table);
    return true;
}

const cp_op cp_op_random_gamma = {
    .name = "RandomGamma",
    .help = "Applies a random gamma correction.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [FIRST] = {"gamma_limit", CP_ARG_PAIR, "[80, 120]", .min = 1, .max = 10000,
                       .help = "in hundredths"},
            {"eps", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_gamma,
};

static bool apply_grey(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_sample_recolor(sample, cp_make_grey, step->values[FIRST].numbers, 1);
    return true;
}

const cp_op cp_op_to_gray = {
    .name = "ToGray",
    .help = "Converts to grey, in all three channels.",
    .differences = TRUE_COLORS,
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [FIRST] = {"method", CP_ARG_CHOICE, "\"weighted_average\"",
                       .choices = CP_CHOICES("weighted_average", "desaturation", "average", "max"),
                       .help = "2.x: desaturation is (min + max) / 2"},
            {"num_output_channels", CP_ARG_NUMBER, "3", .min = 3, .max = 3, .whole = true,
             .help = "2.x: must be 3"},
            {0},
        },
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_grey,
};

static bool apply_shuffle(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)step, (void)pipeline;
    double order = cp_random_int(&sample->random, 0, 5);
    cp_sample_recolor(sample, cp_shuffle_channels, &order, 1);
    return true;
}

const cp_op cp_op_channel_shuffle = {
    .name = "ChannelShuffle",
    .help = "Puts the channels in a random order.",
    .args = (const cp_arg[]){CP_CHANCE_ARGS("0.5"), {0}},
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_shuffle,
};
