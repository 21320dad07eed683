/* The resizing transforms, which differ only in how they pick the target size. */
#include "transforms/op.h"

enum { KEEP_RATIO, INTERPOLATION, CLIP_BOXES, BACKEND, SCALE, FACTOR, RESIZE_TYPE };

/* clang-format off */
#define SHARED_ARGS \
    [KEEP_RATIO] = {"keep_ratio", CP_ARG_BOOL, "false", \
                    .help = "keep the aspect ratio; the larger number limits the long side"}, \
    [INTERPOLATION] = CP_RESAMPLING_ARG, \
    [CLIP_BOXES] = {"clip_object_border", CP_ARG_BOOL, "true", .help = "clip boxes to the image"}, \
    [BACKEND] = {"backend", .kind = CP_ARG_UNUSED}
#define RESIZE_TYPE_ARG \
    {"resize_type", CP_ARG_CHOICE, "\"Resize\"", .choices = CP_CHOICES("Resize", "FixScaleResize"), \
     .help = "how sides are rounded"}
/* clang-format on */

/* Fits the long side to the target's long side, and the short to the short. */
static double fitting_factor(cp_size size, cp_size target)
{
    double long_side = (double)CP_MAX(target.width, target.height) / CP_MAX(size.width, size.height);
    double short_side = (double)CP_MIN(target.width, target.height) / CP_MIN(size.width, size.height);
    return CP_MIN(long_side, short_side);
}

void cp_resize_to(cp_sample *sample, cp_size target, bool keep_ratio)
{
    if (keep_ratio) {
        double factor = fitting_factor(cp_sample_size(sample), target);
        target = cp_size_rescaled(cp_sample_size(sample), factor, factor);
    }
    cp_sample_resize(sample, target.width, target.height);
}

static bool rounds_down(const cp_step *step)
{
    return cp_arg_int(step, KEEP_RATIO) && cp_arg_int(step, RESIZE_TYPE);
}

static bool resize_to(const cp_step *step, cp_sample *sample, cp_size target)
{
    double factor = fitting_factor(cp_sample_size(sample), target);
    if (rounds_down(step))
        cp_sample_resize(sample, cp_to_side(sample->width * factor), cp_to_side(sample->height * factor));
    else
        cp_resize_to(sample, target, cp_arg_int(step, KEEP_RATIO));
    cp_sample_set_nearest(sample, cp_arg_int(step, INTERPOLATION));
    if (cp_arg_int(step, CLIP_BOXES))
        cp_sample_clip_boxes(sample);
    return true;
}

void cp_bound_resize(cp_bounds *bounds, cp_size least, cp_size most, bool keep_ratio)
{
    double scale_x = (double)most.width / bounds->least.width,
           scale_y = (double)most.height / bounds->least.height;
    if (keep_ratio) {
        double low = fitting_factor(bounds->most, least), high = fitting_factor(bounds->least, most);
        int longest = CP_MAX(most.width, most.height);
        least = cp_size_rescaled(bounds->least, low, low);
        most = cp_size_rescaled(bounds->most, high, high);
        most = (cp_size){CP_MIN(most.width, longest), CP_MIN(most.height, longest)};
        scale_x = high + 1.0 / bounds->least.width; /* sides are rounded */
        scale_y = high + 1.0 / bounds->least.height;
    }
    cp_bounds_scale(
        bounds, CP_MIN((double)least.width / bounds->most.width, (double)least.height / bounds->most.height),
        CP_MAX(scale_x, scale_y));
    bounds->least = least;
    bounds->most = most;
}

static void bound_targets(const cp_step *step, cp_bounds *bounds, cp_size least, cp_size most)
{
    cp_bound_resize(bounds, least, most, cp_arg_int(step, KEEP_RATIO));
    if (!rounds_down(step))
        return;
    int shortest = CP_MIN(bounds->least.width, bounds->least.height);
    cp_bounds_scale(bounds, (double)CP_MAX(shortest - 1, 1) / shortest, 1);
    bounds->least = (cp_size){.width = cp_to_side(bounds->least.width - 1),
                              .height = cp_to_side(bounds->least.height - 1)};
}

/* The smallest or the largest width and height in the list of sizes. */
static cp_size extreme_size(const cp_step *step, bool most)
{
    cp_size extreme = cp_arg_size(step, SCALE, 0);
    for (int i = 1; i < step->values[SCALE].count / 2; i++) {
        cp_size size = cp_arg_size(step, SCALE, i);
        extreme = most ? cp_size_larger(extreme, size) : cp_size_smaller(extreme, size);
    }
    return extreme;
}

/* ---- Resize ---- */

static const char *prepare_fixed(cp_step *step, cp_pipeline *pipeline)
{
    (void)pipeline;
    return cp_arg_given(step, SCALE) || cp_arg_given(step, FACTOR) ? NULL : "give it scale or scale_factor";
}

static cp_size fixed_target(const cp_step *step, cp_size size)
{
    const double *factors = step->values[FACTOR].numbers;
    return cp_arg_given(step, SCALE) ? cp_arg_size(step, SCALE, 0)
                                     : cp_size_rescaled(size, factors[0], factors[1]);
}

static bool apply_fixed(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    return resize_to(step, sample, fixed_target(step, cp_sample_size(sample)));
}

static void bound_fixed(const cp_step *step, cp_bounds *bounds)
{
    bound_targets(step, bounds, fixed_target(step, bounds->least), fixed_target(step, bounds->most));
}

static const cp_arg fixed_args[] = {
    SHARED_ARGS,
    [SCALE] = {"scale", CP_ARG_PAIR, CP_PIXELS, .help = "width and height"},
    [FACTOR] = {"scale_factor", CP_ARG_PAIR, .min = 0.001, .max = 1000,
                .help = "x and y factors, if there is no scale"},
    {0},
};

const cp_op cp_op_resize = {
    .name = "Resize",
    .help = "Resizes to a size or by a factor.",
    .args = fixed_args,
    .prepare = prepare_fixed,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_fixed,
    .bound = bound_fixed,
};

static const char *prepare_rounding_down(cp_step *step, cp_pipeline *pipeline)
{
    step->values[RESIZE_TYPE].numbers[0] = 1;
    return prepare_fixed(step, pipeline);
}

const cp_op cp_op_fix_scale_resize = {
    .name = "FixScaleResize",
    .help = "Works as Resize, but with keep_ratio it rounds the sides down.",
    .args = fixed_args,
    .prepare = prepare_rounding_down,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_fixed,
    .bound = bound_fixed,
};

/* ---- RandomResize ---- */

static bool has_ratio(const cp_step *step)
{
    return step->values[SCALE].count == 2;
}

static const char *prepare_random(cp_step *step, cp_pipeline *pipeline)
{
    (void)pipeline;
    const double *ratios = step->values[FACTOR].numbers;
    if (has_ratio(step) ? !cp_arg_given(step, FACTOR) : step->values[SCALE].count != 4)
        return "give it one scale and a ratio_range, or two scales";
    return ratios[0] > ratios[1] ? "put the smaller number of ratio_range first" : NULL;
}

static cp_size target_at_ratio(const cp_step *step, double ratio)
{
    return cp_size_scaled(cp_arg_size(step, SCALE, 0), ratio);
}

static bool apply_random(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    if (has_ratio(step))
        return resize_to(step, sample, target_at_ratio(step, cp_arg_draw(step, FACTOR, sample)));
    cp_size least = extreme_size(step, false), most = extreme_size(step, true);
    int width = cp_random_int(&sample->random, least.width, most.width);
    int height = cp_random_int(&sample->random, least.height, most.height);
    return resize_to(step, sample, (cp_size){width, height});
}

static void bound_random(const cp_step *step, cp_bounds *bounds)
{
    const double *ratios = step->values[FACTOR].numbers;
    if (has_ratio(step))
        bound_targets(step, bounds, target_at_ratio(step, ratios[0]), target_at_ratio(step, ratios[1]));
    else
        bound_targets(step, bounds, extreme_size(step, false), extreme_size(step, true));
}

const cp_op cp_op_random_resize = {
    .name = "RandomResize",
    .help = "Resizes to a size times a random ratio, or to a random size between two.",
    .args =
        (const cp_arg[]){
            SHARED_ARGS,
            [SCALE] = {"scale", CP_ARG_PAIRS, CP_PIXELS, .required = true,
                       .help = "one size or two, as width and height"},
            [FACTOR] = {"ratio_range", CP_ARG_PAIR, .min = 0.001, .max = 1000,
                        .help = "min and max ratio, with one size"},
            [RESIZE_TYPE] = RESIZE_TYPE_ARG,
            {0},
        },
    .prepare = prepare_random,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_random,
    .bound = bound_random,
};

/* ---- RandomChoiceResize ---- */

/* An argument list has no gaps, so resize_type is declared in the place of the factor that this one lacks. */
static const char *prepare_choice(cp_step *step, cp_pipeline *pipeline)
{
    (void)pipeline;
    step->values[RESIZE_TYPE] = step->values[FACTOR];
    return NULL;
}

static bool apply_choice(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    int choice = cp_random_int(&sample->random, 0, step->values[SCALE].count / 2 - 1);
    return resize_to(step, sample, cp_arg_size(step, SCALE, choice));
}

static void bound_choice(const cp_step *step, cp_bounds *bounds)
{
    bound_targets(step, bounds, extreme_size(step, false), extreme_size(step, true));
}

const cp_op cp_op_random_choice_resize = {
    .name = "RandomChoiceResize",
    .help = "Resizes to one of a list of sizes.",
    .args =
        (const cp_arg[]){
            SHARED_ARGS,
            [SCALE] = {"scales", CP_ARG_PAIRS, CP_PIXELS, .required = true,
                       .help = "each as width and height"},
            RESIZE_TYPE_ARG,
            {0},
        },
    .prepare = prepare_choice,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_choice,
    .bound = bound_choice,
};
