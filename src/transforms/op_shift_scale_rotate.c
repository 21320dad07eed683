/* Albumentations' ShiftScaleRotate, and its Rotate as one case of that. */
#include "transforms/albu.h"

enum {
    INTERPOLATION = CP_BORDER_ARGS_END,
    METHOD,
    FIT_BOXES,
    MASK_INTERPOLATION,
    ANGLES,
    SCALES,
    SHIFTS,
    ACROSS,
    DOWN
};

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    for (int axis = ACROSS; axis <= DOWN; axis++)
        if (!cp_arg_given(step, axis))
            step->values[axis] = step->values[SHIFTS];
    const double *scales = step->values[SCALES].numbers;
    if (fmin(scales[0], scales[1]) < -0.99)
        return "scale_limit is added to 1, so it must stay above -0.99";
    const char *fault = cp_count_turn(pipeline);
    return fault ? fault
                 : cp_prepare_border(step, pipeline,
                                     cp_border_is_2x(step) ? CP_BORDER_CONSTANT : CP_BORDER_REFLECT_101);
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    double angle = cp_arg_draw(step, ANGLES, sample);
    double scale = 1 + cp_arg_draw(step, SCALES, sample);
    double dx = cp_arg_draw(step, ACROSS, sample) * sample->width;
    double dy = cp_arg_draw(step, DOWN, sample) * sample->height;
    cp_affine turn = cp_affine_about(cp_affine_turn(-angle, scale), cp_sample_middle(sample));
    cp_warp warp =
        cp_bordered_warp(step, cp_affine_then(turn, cp_affine_shift(dx, dy)), cp_sample_size(sample));
    warp.nearest = !cp_arg_int(step, INTERPOLATION);
    cp_sample_warp(sample, &warp);
    if (cp_arg_int(step, FIT_BOXES))
        cp_sample_fit_boxes(sample);
    return true;
}

/* Along one axis: the most tiles on either side of the picture that the canvas reaches into. `own` and
 * `other` are the canvas's reach along that axis and across it, in sides of the picture. */
static double tiles_beside(double own, double other, double sine, double least_scale, int side)
{
    double reach = (own + other * sine) / least_scale - 0.5;
    return floor((reach * side + 1) / CP_MAX(side - 1, 1)) + 1;
}

static double most_tiles(const cp_step *step, double least_scale, const cp_bounds *bounds)
{
    double sine = sin(fmin(cp_arg_farthest(step, ANGLES, 0), 90) * CP_PI / 180);
    double across = 0.5 + cp_arg_farthest(step, ACROSS, 0), down = 0.5 + cp_arg_farthest(step, DOWN, 0);
    double tall = (double)bounds->most.height / bounds->least.width;
    double wide = (double)bounds->most.width / bounds->least.height;
    return (2 * tiles_beside(across, down * tall, sine, least_scale, bounds->least.width) + 1) *
           (2 * tiles_beside(down, across * wide, sine, least_scale, bounds->least.height) + 1);
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    const double *scales = step->values[SCALES].numbers;
    double least_scale = 1 + fmin(scales[0], scales[1]);
    cp_bound_warp_border(bounds, (cp_border)cp_arg_int(step, CP_BORDER_MODE),
                         most_tiles(step, least_scale, bounds), cp_arg_int(step, CP_BORDER_REPEATS));
    cp_bounds_scale(bounds, least_scale, (1 + fmax(scales[0], scales[1])) * cp_turned_span(step, ANGLES));
}

/* clang-format off */
#define TURN_ARGS \
    CP_CHANCE_ARGS("0.5"), \
    CP_REFLECTING_BORDER_ARGS, \
    [INTERPOLATION] = CP_INTERPOLATION_ARG, \
    [METHOD] = {"rotate_method", CP_ARG_CHOICE, "\"largest_box\"", .choices = CP_CHOICES("largest_box"), \
                .help = "a new box encloses the old corners"}, \
    [FIT_BOXES] = CP_RECOMPUTE_ARG, \
    [MASK_INTERPOLATION] = CP_MASK_INTERPOLATION_ARG
/* clang-format on */

const cp_op cp_op_shift_scale_rotate = {
    .name = "ShiftScaleRotate",
    .help = "Rotates and scales the sample about its centre and shifts it, keeping its size.",
    .differences = "A reflected or wrapped object becomes a new instance, whereas Albumentations adds it to "
                   "the original's mask, outside its box. Once the instance count has quadrupled, further "
                   "copies are ignored. A replicated border has no labels. The edges of constant and wrapped "
                   "borders are sharp, whereas OpenCV blends them.",
    .args = (const cp_arg[]){TURN_ARGS,
                             [ANGLES] = {"rotate_limit", CP_ARG_LIMIT, "45", .min = -360, .max = 360,
                                         .help = "degrees, anticlockwise"},
                             [SCALES] = {"scale_limit", CP_ARG_LIMIT, "0.1", .min = -1, .max = 100,
                                         .help = "added to 1"},
                             [SHIFTS] = {"shift_limit", CP_ARG_LIMIT, "0.0625", .min = -1, .max = 1,
                                         .help = "fraction of each side"},
                             [ACROSS] = {"shift_limit_x", CP_ARG_LIMIT, .min = -1, .max = 1,
                                         .help = "overrides shift_limit for x"},
                             [DOWN] = {"shift_limit_y", CP_ARG_LIMIT, .min = -1, .max = 1,
                                       .help = "overrides shift_limit for y"},
                             {0}},
    .prepare = prepare,
    .apply = apply,
    .bound = bound,
};

const cp_op cp_op_albu_rotate = {
    .name = "Albu.Rotate",
    .help = "Within Albu, Rotate means this: ShiftScaleRotate with rotation only.",
    .args = (const cp_arg[]){TURN_ARGS,
                             [ANGLES] = {"limit", CP_ARG_LIMIT, "90", .min = -360, .max = 360,
                                         .help = "degrees, anticlockwise"},
                             {0}},
    .prepare = prepare,
    .apply = apply,
    .bound = bound,
};
