/* The members of MMDetection's AutoAugment and RandAugment that shear or shift. */
#include "transforms/magnitude.h"
#include "transforms/warp.h"

enum { REVERSAL = CP_MAGNITUDE_ARGS_END, COLOR, INTERPOLATION };

/* clang-format off */
#define MOVE_ARGS \
    [REVERSAL] = {"reversal_prob", CP_ARG_NUMBER, "0.5", .max = 1, \
                  .help = "despite its name, the probability of keeping the sign"}, \
    [COLOR] = CP_FILL_ARG("img_border_value", "128"), \
    [INTERPOLATION] = CP_RESAMPLING_ARG, \
    {"mask_border_value", .kind = CP_ARG_UNUSED}, \
    {"seg_ignore_label", .kind = CP_ARG_UNUSED}
/* clang-format on */

static const cp_arg shear_args[] = {CP_MAGNITUDE_ARGS("0", "30", 89, "degrees"), MOVE_ARGS, {0}};
static const cp_arg shift_args[] = {CP_MAGNITUDE_ARGS("0", "0.1", 1, "fraction of the side"), MOVE_ARGS, {0}};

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

static bool shear(const cp_step *step, cp_sample *sample, bool along_x)
{
    double slope = tan(draw_signed(step, sample) * CP_PI / 180);
    cp_affine map = {.xx = 1, .xy = along_x ? slope : 0, .yx = along_x ? 0 : slope, .yy = 1};
    return move(step, sample, cp_affine_about(map, (cp_point){.x = 0.5, .y = 0.5}));
}

static bool apply_shear_x(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    return shear(step, sample, true);
}

static bool apply_shear_y(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    return shear(step, sample, false);
}

static void bound_shear(const cp_step *step, cp_bounds *bounds)
{
    double degrees = cp_arg_number(step, CP_MAX_MAG) + 0.05; /* magnitudes are rounded to tenths */
    double growth = 1 + tan(degrees * CP_PI / 180);
    cp_bounds_scale(bounds, 1 / growth, growth);
}

const cp_op cp_op_shear_x = {
    .name = "ShearX",
    .help = "Shears horizontally, about the top row.",
    .differences = "See Rotate.",
    .args = shear_args,
    .prepare = prepare_shear,
    .apply = apply_shear_x,
    .bound = bound_shear,
};

const cp_op cp_op_shear_y = {
    .name = "ShearY",
    .help = "Shears vertically, about the left column.",
    .args = shear_args,
    .prepare = prepare_shear,
    .apply = apply_shear_y,
    .bound = bound_shear,
};

static bool apply_shift_x(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    return move(step, sample, cp_affine_shift(trunc(sample->width * draw_signed(step, sample)), 0));
}

const cp_op cp_op_translate_x = {
    .name = "TranslateX",
    .help = "Shifts the sample horizontally by whole pixels. As in MMDetection, the fraction is rounded to "
            "tenths.",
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
    .help = "Works as TranslateX, but vertically.",
    .args = shift_args,
    .prepare = prepare_shift,
    .apply = apply_shift_y,
};
