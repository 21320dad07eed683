/* Albumentations' blurs. */
#include <stdlib.h>

#include "transforms/albu.h"

enum { SIDES = CP_CHANCE_ARG_COUNT, SIGMAS };

static const char *prepare_any(cp_step *step, cp_pipeline *pipeline, double least_side)
{
    cp_prepare_chance(step, pipeline);
    pipeline->pictures += 2;
    bool is_range = cp_prepare_range(step, SIDES, least_side);
    cp_size sides = cp_arg_size(step, SIDES, 0);
    if (!is_range || (sides.width && sides.width % 2 == 0) || (sides.height && sides.height % 2 == 0))
        return "blur_limit is one odd number from 3, or two with the smaller first";
    return cp_require_bytes(pipeline);
}

static const char *prepare_gaussian(cp_step *step, cp_pipeline *pipeline)
{
    if (!cp_prepare_range(step, SIGMAS, 0))
        return "sigma_limit is one number, or two with the smaller first";
    const char *fault = prepare_any(step, pipeline, 0);
    double *sides = step->values[SIDES].numbers;
    if (sides[0] == 0 && cp_arg_number(step, SIGMAS) == 0) {
        sides[0] = 3;
        sides[1] = CP_MAX(sides[1], 3);
    }
    return fault;
}

static bool apply_gaussian(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_size sides = cp_arg_size(step, SIDES, 0);
    int side = cp_random_int(&sample->random, sides.width, sides.height);
    double sigma = cp_arg_draw(step, SIGMAS, sample);
    side = (side ? side : (int)lrint(6 * sigma + 1)) | 1;
    if (side > 1)
        cp_sample_bake(sample, CP_NODE_FILTER,
                       (cp_filter){.kind = CP_FILTER_GAUSSIAN, .side = side, .sigma = (float)sigma});
    return true;
}

const cp_op cp_op_gaussian_blur = {
    .name = "GaussianBlur",
    .help = "Applies a Gaussian blur. Later geometric steps resample the blurred image.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [SIDES] = {"blur_limit", CP_ARG_NUMBERS, "[3, 7]", .max = CP_MOST_BLUR, .whole = true,
                       .help = "odd kernel size: max, or min and max; 0 derives it from sigma"},
            [SIGMAS] = {"sigma_limit", CP_ARG_NUMBERS, "0", .max = 10,
                        .help = "max, or min and max; 0 derives it from the kernel size"},
            {0},
        },
    .prepare = prepare_gaussian,
    .apply = apply_gaussian,
    .bound = cp_bound_picture,
};

static const char *prepare_from_3(cp_step *step, cp_pipeline *pipeline)
{
    return prepare_any(step, pipeline, 3);
}

static int draw_side(const cp_step *step, cp_sample *sample)
{
    cp_size sides = cp_arg_size(step, SIDES, 0);
    return 2 * cp_random_int(&sample->random, sides.width / 2, sides.height / 2) + 1;
}

static bool blur_by(cp_filter_kind kind, const cp_step *step, cp_sample *sample)
{
    int side = draw_side(step, sample);
    if (side > 1)
        cp_sample_bake(sample, CP_NODE_FILTER, (cp_filter){.kind = kind, .side = side});
    return true;
}

static bool apply_median(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    return blur_by(CP_FILTER_MEDIAN, step, sample);
}

const cp_op cp_op_median_blur = {
    .name = "MedianBlur",
    .help = "Applies a median filter to each channel.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [SIDES] = {"blur_limit", CP_ARG_NUMBERS, "7", .min = 1, .max = CP_MOST_MEDIAN, .whole = true,
                       .help = "odd kernel size: max (min is 3), or min and max"},
            {0},
        },
    .prepare = prepare_from_3,
    .apply = apply_median,
    .bound = cp_bound_picture,
};

static bool apply_box(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    return blur_by(CP_FILTER_BOX, step, sample);
}

const cp_op cp_op_blur = {
    .name = "Blur",
    .help = "Applies a box filter.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [SIDES] = {"blur_limit", CP_ARG_NUMBERS, "7", .min = 1, .max = CP_MOST_BLUR, .whole = true,
                       .help = "as MedianBlur's"},
            {0},
        },
    .prepare = prepare_from_3,
    .apply = apply_box,
    .bound = cp_bound_picture,
};

/* ---- MotionBlur ---- */

enum { SHIFTED = SIDES + 1, ANGLES, DIRECTIONS };

/* Moves two cells of an axis so that the middle of the kernel lies between them. */
static void center_ends(int ends[2], int side)
{
    int half = (ends[1] - ends[0]) / 2;
    ends[0] = side / 2 - half;
    ends[1] = side / 2 + half;
}

/* 1.x joins two random cells. */
static cp_kernel_line draw_between_cells(const cp_step *step, int side, cp_random *random)
{
    const float epsilon = 1e-3F; /* OpenCV's line breaks a tie toward its left end */
    int xs[2], ys[2];
    for (int i = 0; i < 2; i++)
        xs[i] = cp_random_int(random, 0, side - 1);
    ys[0] = cp_random_int(random, 0, side - 1);
    ys[1] = (ys[0] + cp_random_int(random, xs[0] == xs[1], side - 1)) % side;
    if (!cp_arg_int(step, SHIFTED)) {
        center_ends(xs, side);
        center_ends(ys, side);
    }
    int left = xs[1] < xs[0], dx = xs[!left] - xs[left], dy = ys[!left] - ys[left];
    return (cp_kernel_line){.x1 = (float)xs[left],
                            .y1 = (float)ys[left],
                            .x2 = (float)xs[!left] - epsilon,
                            .y2 = (float)ys[!left] - copysignf(epsilon, (float)dy),
                            .points = CP_MAX(CP_MAX(dx, abs(dy)) + 1, 2)};
}

/* 2.x draws a line through the middle, shortens one end of it, and shifts it. */
static cp_kernel_line draw_at_angle(const cp_step *step, int side, cp_sample *sample)
{
    double degrees =
        cp_arg_given(step, ANGLES) ? cp_arg_draw(step, ANGLES, sample) : 360 * cp_sample_random(sample);
    double direction = cp_arg_given(step, DIRECTIONS) ? cp_arg_draw(step, DIRECTIONS, sample)
                                                      : cp_random_between(&sample->random, -1, 1);
    int reach = side / 2;
    double most_shift = cp_arg_int(step, SHIFTED) ? reach / 2.0 : 0;
    double x = reach + cp_random_between(&sample->random, -most_shift, most_shift);
    double y = reach + cp_random_between(&sample->random, -most_shift, most_shift);
    double start = -reach * fmin(1 - direction, 1), end = reach * fmin(1 + direction, 1);
    double dx = cos(degrees * CP_PI / 180), dy = sin(degrees * CP_PI / 180);
    return (cp_kernel_line){.x1 = (float)(x + start * dx),
                            .y1 = (float)(y + start * dy),
                            .x2 = (float)(x + end * dx),
                            .y2 = (float)(y + end * dy),
                            .points = side};
}

static bool apply_motion(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_filter filter = {.kind = CP_FILTER_MOTION, .side = draw_side(step, sample)};
    if (cp_arg_given(step, ANGLES) || cp_arg_given(step, DIRECTIONS))
        filter.line = draw_at_angle(step, filter.side, sample);
    else
        filter.line = draw_between_cells(step, filter.side, &sample->random);
    cp_sample_bake(sample, CP_NODE_FILTER, filter);
    return true;
}

const cp_op cp_op_motion_blur = {
    .name = "MotionBlur",
    .help = "Averages along a random line in the kernel.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS("0.5"),
            [SIDES] = {"blur_limit", CP_ARG_NUMBERS, "7", .min = 3, .max = CP_MOST_BLUR, .whole = true,
                       .help = "as MedianBlur's"},
            [SHIFTED] = {"allow_shifted", CP_ARG_BOOL, "true", .help = "false centres the line"},
            [ANGLES] = {"angle_range", CP_ARG_PAIR, .min = -360, .max = 360,
                        .help = "2.x: degrees, clockwise; any if absent"},
            [DIRECTIONS] = {"direction_range", CP_ARG_PAIR, .min = -1, .max = 1,
                            .help =
                                "2.x: 1 keeps the line's forward half, -1 its backward half; any if absent"},
            {0},
        },
    .prepare = prepare_from_3,
    .apply = apply_motion,
    .bound = cp_bound_picture,
};
