/* Albumentations' Affine. */
#include "transforms/albu.h"

enum {
    OLD_MODE = CP_BORDER_ARGS_END,
    SCALES,
    SHARES,
    PIXELS,
    ANGLES,
    SHEARS,
    KEEP_RATIO,
    BALANCED,
    FIT_OUTPUT,
    INTERPOLATION,
    FIT_BOXES
};
enum { ACROSS, DOWN };

static double *range_of(cp_step *step, int arg, int axis)
{
    return step->values[arg].numbers + 2 * (ptrdiff_t)axis;
}

static double most_shear(const cp_step *step, int axis)
{
    return tan(cp_arg_farthest(step, SHEARS, axis) * CP_PI / 180);
}

/* Gives this range to each axis that has none. */
static void fill_axes(cp_step *step, int arg, double least, double most)
{
    for (int axis = ACROSS; axis <= DOWN; axis++) {
        double *range = range_of(step, arg, axis);
        if (!cp_arg_given(step, arg) || isnan(range[0])) {
            range[0] = least;
            range[1] = most;
        }
    }
}

static void fill_ranges(cp_step *step)
{
    bool given = cp_border_is_2x(step) || cp_arg_given(step, CP_BORDER_MODE);
    for (int arg = SCALES; arg <= SHEARS; arg++)
        given |= cp_arg_given(step, arg);
    double usual = given ? 0 : 1; /* without arguments, 1.x has a small range for each */
    fill_axes(step, SCALES, 1 - 0.1 * usual, 1 + 0.1 * usual);
    fill_axes(step, SHARES, -0.1 * usual, 0.1 * usual);
    fill_axes(step, PIXELS, 0, 0);
    fill_axes(step, ANGLES, -15 * usual, 15 * usual);
    fill_axes(step, SHEARS, -10 * usual, 10 * usual);
}

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    if (cp_arg_given(step, SHARES) && cp_arg_given(step, PIXELS))
        return "give it either translate_percent or translate_px";
    fill_ranges(step);
    if (most_shear(step, ACROSS) * most_shear(step, DOWN) > 0.9)
        return "that much shear along both axes can flatten the picture; keep one of them below 43 degrees";
    const char *fault = cp_count_turn(pipeline);
    return fault ? fault : cp_prepare_border(step, pipeline, (cp_border)cp_arg_int(step, OLD_MODE));
}

static double draw_along(const cp_step *step, int arg, int axis, cp_sample *sample)
{
    const double *range = step->values[arg].numbers + 2 * (ptrdiff_t)axis;
    return cp_random_between(&sample->random, range[0], range[1]);
}

static double draw_scale(const cp_step *step, int axis, cp_sample *sample)
{
    const double *range = step->values[SCALES].numbers + 2 * (ptrdiff_t)axis;
    if (!cp_arg_int(step, BALANCED) || (range[0] - 1) * (range[1] - 1) >= 0)
        return draw_along(step, SCALES, axis, sample);
    double end = range[cp_random_int(&sample->random, 0, 1)];
    return cp_random_between(&sample->random, 1, end);
}

static int draw_shift(const cp_step *step, int axis, int side, cp_sample *sample)
{
    if (!cp_arg_given(step, PIXELS))
        return (int)(draw_along(step, SHARES, axis, sample) * side);
    cp_size ends = cp_arg_size(step, PIXELS, axis);
    return cp_random_int(&sample->random, CP_MIN(ends.width, ends.height), CP_MAX(ends.width, ends.height));
}

static cp_affine draw_map(const cp_step *step, cp_sample *sample)
{
    cp_affine scaling = CP_IDENTITY, shearing = CP_IDENTITY;
    scaling.xx = draw_scale(step, ACROSS, sample);
    scaling.yy = cp_arg_int(step, KEEP_RATIO) ? scaling.xx : draw_scale(step, DOWN, sample);
    cp_affine turning = cp_affine_turn(-cp_arg_draw(step, ANGLES, sample), 1);
    shearing.xy = -tan(draw_along(step, SHEARS, ACROSS, sample) * CP_PI / 180);
    shearing.yx = -tan(draw_along(step, SHEARS, DOWN, sample) * CP_PI / 180);
    shearing.x0 = draw_shift(step, ACROSS, sample->width, sample);
    shearing.y0 = draw_shift(step, DOWN, sample->height, sample);
    return cp_affine_about(cp_affine_then(cp_affine_then(scaling, turning), shearing),
                           cp_sample_middle(sample));
}

/* Makes the canvas the least that holds the centres of the picture's corner pixels. */
static void fit_output(const cp_sample *sample, cp_warp *warp)
{
    const double rounding = 1e-6;
    cp_box centres = {.x1 = 0.5, .y1 = 0.5, .x2 = sample->width - 0.5, .y2 = sample->height - 0.5};
    cp_box moved = cp_affine_box(warp->map, centres);
    warp->map = cp_affine_then(warp->map, cp_affine_shift(0.5 - moved.x1, 0.5 - moved.y1));
    warp->size = (cp_size){.width = cp_to_side(ceil(moved.x2 - moved.x1 + 1 - rounding)),
                           .height = cp_to_side(ceil(moved.y2 - moved.y1 + 1 - rounding))};
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_warp warp = cp_bordered_warp(step, draw_map(step, sample), cp_sample_size(sample));
    warp.nearest = !cp_arg_int(step, INTERPOLATION);
    if (cp_arg_int(step, FIT_OUTPUT))
        fit_output(sample, &warp);
    cp_sample_warp(sample, &warp);
    if (cp_arg_int(step, FIT_BOXES))
        cp_sample_fit_boxes(sample);
    return true;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    const double *scales = step->values[SCALES].numbers;
    double shear_x = most_shear(step, ACROSS), shear_y = most_shear(step, DOWN);
    double slant = cp_turned_span(step, ANGLES) * (1 + fmax(shear_x, shear_y));
    double growth = fmax(cp_arg_farthest(step, SCALES, ACROSS), cp_arg_farthest(step, SCALES, DOWN)) * slant;
    double least_scale = fmin(fmin(scales[0], scales[1]), fmin(scales[2], scales[3]));
    double shrinking = least_scale * (1 - shear_x * shear_y) / slant;

    double side = CP_MAX(bounds->most.width, bounds->most.height);
    double shift = fmax(cp_arg_farthest(step, SHARES, ACROSS), cp_arg_farthest(step, SHARES, DOWN)) * side +
                   fmax(cp_arg_farthest(step, PIXELS, ACROSS), cp_arg_farthest(step, PIXELS, DOWN));
    int fitted = cp_to_side(side * growth + 2);
    double reach = (cp_arg_int(step, FIT_OUTPUT) ? fitted / 2.0 + 1 : side / 2 + shift) / shrinking;
    cp_bound_border(step, bounds, reach, reach);
    cp_bounds_scale(bounds, shrinking, growth);
    if (cp_arg_int(step, FIT_OUTPUT)) {
        int least = cp_to_side((CP_MIN(bounds->least.width, bounds->least.height) - 1) * shrinking);
        bounds->least = (cp_size){.width = least, .height = least};
        bounds->most = (cp_size){.width = fitted, .height = fitted};
    }
}

const cp_op cp_op_albu_affine = {
    .name = "Affine",
    .help = "Scales, rotates, shears and translates the sample about its centre, in that order. Given none "
            "of those, it does a little of each, as 1.x does.",
    .differences = "See ShiftScaleRotate. Shear follows 2.x, and translations are whole pixels, as in 2.x.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            CP_BORDER_ARGS("cval", "cval_mask", NULL, "2.x: as in ShiftScaleRotate"),
            [OLD_MODE] = {"mode", CP_ARG_NUMBER, "0", .max = 4, .whole = true, .help = "1.x's border_mode"},
            [SCALES] = {"scale", CP_ARG_AXES, .min = 0.01, .max = 100, .help = "factors"},
            [SHARES] = {"translate_percent", CP_ARG_AXES, .min = -1, .max = 1,
                        .help = "fraction of each side"},
            [PIXELS] = {"translate_px", CP_ARG_AXES, .min = -CP_MAX_SIDE, .max = CP_MAX_SIDE, .whole = true,
                        .help = "pixels, instead"},
            [ANGLES] = {"rotate", CP_ARG_PAIR, .min = -360, .max = 360, .help = "degrees, anticlockwise"},
            [SHEARS] = {"shear", CP_ARG_AXES, .min = -80, .max = 80, .help = "degrees"},
            [KEEP_RATIO] = {"keep_ratio", CP_ARG_BOOL, "false", .help = "scale both axes alike"},
            [BALANCED] = {"balanced_scale", CP_ARG_BOOL, "false", .help = "shrink as often as enlarge"},
            [FIT_OUTPUT] = {"fit_output", CP_ARG_BOOL, "false",
                            .help = "resize the canvas to hold the whole image"},
            [INTERPOLATION] = CP_INTERPOLATION_ARG,
            [FIT_BOXES] = CP_RECOMPUTE_ARG,
            {"rotate_method", CP_ARG_CHOICE, "\"largest_box\"", .choices = CP_CHOICES("largest_box"),
             .help = "a new box encloses the old corners"},
            CP_MASK_INTERPOLATION_ARG,
            {0},
        },
    .prepare = prepare,
    .apply = apply,
    .bound = bound,
};
