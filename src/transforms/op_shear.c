/* The members of MMDetection's AutoAugment and RandAugment that shear or shift. */
#include "transforms/magnitude.h"
#include "transforms/warp.h"

enum { REVERSAL = CP_MAGNITUDE_ARGS_END, COLOR, INTERPOLATION };

/* clang-format off */
#define MOVE_ARGS \
    [REVERSAL] = {"reversal_prob", CP_ARG_NUMBER, "0.5", .max = 1, \
                  .help = "despite its name: the chance that the magnitude keeps its sign"}, \
    [COLOR] = {"img_border_value", CP_ARG_COLOR, "128", .min = -255, .max = 255, .help = "as Pad's pad_val"}, \
    [INTERPOLATION] = {"interpolation", CP_ARG_CHOICE, "\"bilinear\"", \
                       .choices = CP_CHOICES("bilinear", "nearest"), .help = "for the image"}, \
    {"mask_border_value", .kind = CP_ARG_UNUSED}, \
    {"seg_ignore_label", .kind = CP_ARG_UNUSED}
/* clang-format on */

static const cp_arg shear_args[] = {CP_MAGNITUDE_ARGS("0", "30", 89, "degrees"), MOVE_ARGS, {0}};
static const cp_arg shift_args[] = {CP_MAGNITUDE_ARGS("0", "0.1", 1, "shares of the side"), MOVE_ARGS, {0}};

static const char *prepare_shift(cp_step *step, cp_pipeline *pipeline)
{
    const char *fault = cp_prepare_magnitude(step);
    return fault ? fault : cp_prepare_color(step, COLOR, pipeline);
}

static const char *prepare_shear(cp_step *step, cp_pipeline *pipeline)
{
    const char *fault = cp_count_turn(pipeline);
    return fault ? fault : prepare_shift(step, pipeline);
}

static double draw_signed(const cp_step *step, cp_sample *sample)
{
    double magnitude = cp_draw_magnitude(step, sample);
    return cp_sample_random(sample) < cp_arg_number(step, REVERSAL) ? magnitude : -magnitude;
}

static bool move(const cp_step *step, cp_sample *sample, cp_affine map)
{
    cp_warp warp = {.map = map, .size = cp_sample_size(sample), .clip_boxes = true};
    warp.nearest = cp_arg_int(step, INTERPOLATION) && !cp_affine_is_straight(map);
    cp_arg_color(step, COLOR, warp.rgb);
    cp_sample_warp(sample, &warp);
    return true;
}

static bool apply_shear(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample);

static void bound_shear(const cp_step *step, cp_bounds *bounds)
{
    double growth = 1 + tan(cp_most_magnitude(step) * CP_PI / 180);
    cp_bounds_scale(bounds, 1 / growth, growth);
}

const cp_op cp_op_shear_x = {
    .name = "ShearX",
    .help = "Shifts each row in proportion to its distance from the first.",
    .differences = "As Rotate's.",
    .args = shear_args,
    .prepare = prepare_shear,
    .apply = apply_shear,
    .bound = bound_shear,
};

const cp_op cp_op_shear_y = {
    .name = "ShearY",
    .help = "The same for each column.",
    .args = shear_args,
    .prepare = prepare_shear,
    .apply = apply_shear,
    .bound = bound_shear,
};

static bool apply_shear(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    double slope = tan(draw_signed(step, sample) * CP_PI / 180);
    cp_affine shear = CP_IDENTITY;
    if (step->op == &cp_op_shear_x)
        shear.xy = slope;
    else
        shear.yx = slope;
    return move(step, sample, cp_affine_about(shear, (cp_point){.x = 0.5, .y = 0.5}));
}

static bool apply_shift_x(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    return move(step, sample, cp_affine_shift(trunc(sample->width * draw_signed(step, sample)), 0));
}

const cp_op cp_op_translate_x = {
    .name = "TranslateX",
    .help =
        "Shifts the sample across, by whole pixels. MMDetection rounds the share to tenths, and so do we.",
    .args = shift_args,
    .prepare = prepare_shift,
    .apply = apply_shift_x,
};

static bool apply_shift_y(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    return move(step, sample, cp_affine_shift(0, trunc(sample->height * draw_signed(step, sample))));
}

const cp_op cp_op_translate_y = {
    .name = "TranslateY",
    .help = "The same, down.",
    .args = shift_args,
    .prepare = prepare_shift,
    .apply = apply_shift_y,
};
