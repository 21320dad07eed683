/* MMDetection's Expand, RandomShift and FixShapeResize, which put the picture on a canvas of one colour. */
#include "transforms/op.h"
#include "transforms/warp.h"

/* ---- Expand ---- */

enum { MEAN, TO_RGB, RATIOS, CHANCE };

static const char *prepare_expand(cp_step *step, cp_pipeline *pipeline)
{
    const double *ratios = step->values[RATIOS].numbers;
    if (ratios[0] > ratios[1])
        return "put the smaller number of ratio_range first";
    step->chance = cp_arg_number(step, CHANCE);
    return cp_prepare_mean_color(step, MEAN, cp_arg_int(step, TO_RGB), pipeline);
}

static bool apply_expand(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    double ratio = cp_arg_draw(step, RATIOS, sample);
    cp_size size = cp_size_scaled(cp_sample_size(sample), ratio);
    int left = (int)(cp_sample_random(sample) * (size.width - sample->width));
    int top = (int)(cp_sample_random(sample) * (size.height - sample->height));
    float rgb[3];
    cp_arg_color(step, MEAN, rgb);
    cp_sample_pad_with(sample, cp_rect_shift((cp_rect){.x2 = size.width, .y2 = size.height}, -left, -top),
                       rgb);
    return true;
}

static void bound_expand(const cp_step *step, cp_bounds *bounds)
{
    bounds->least = cp_size_scaled(bounds->least, step->values[RATIOS].numbers[0]);
    bounds->most = cp_size_scaled(bounds->most, step->values[RATIOS].numbers[1]);
}

const cp_op cp_op_expand = {
    .name = "Expand",
    .help = "Puts the sample at a random place on a larger canvas.",
    .args =
        (const cp_arg[]){
            [MEAN] = {"mean", CP_ARG_COLOR, "0", .min = -255, .max = 255, .help = "the canvas's colour"},
            [TO_RGB] = {"to_rgb", CP_ARG_BOOL, "true", .help = "whether mean is RGB, rather than BGR"},
            [RATIOS] = {"ratio_range", CP_ARG_PAIR, "[1, 4]", .min = 1, .max = 100,
                        .help = "canvas size, as a factor of each side"},
            [CHANCE] = CP_PROB_ARG("prob", "0.5"),
            {"seg_ignore_label", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare_expand,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_expand,
    .bound = bound_expand,
};

/* ---- RandomShift ---- */

enum { SHIFT_CHANCE, MOST_SHIFT, LEAST_SIDE, DROPPED };

static const char *prepare_shift(cp_step *step, cp_pipeline *pipeline)
{
    (void)pipeline;
    step->chance = cp_arg_number(step, SHIFT_CHANCE);
    return NULL;
}

static bool is_large_enough(const cp_step *step, cp_box box)
{
    return fmin(box.x2 - box.x1, box.y2 - box.y1) > cp_arg_number(step, LEAST_SIDE);
}

static bool keeps_an_instance(const cp_step *step, const cp_sample *sample, cp_affine shift)
{
    for (int i = 0; i < sample->labelled_count; i++) {
        cp_box moved = cp_affine_box(shift, cp_sample_instance(sample, i)->box);
        if (is_large_enough(step, cp_box_clip(moved, cp_box_of_size(cp_sample_size(sample)))))
            return true;
    }
    return false;
}

static bool apply_shift(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    int most = cp_arg_int(step, MOST_SHIFT); /* NumPy's randint leaves out its upper end */
    int dx = cp_random_int(&sample->random, -most, most - 1);
    int dy = cp_random_int(&sample->random, -most, most - 1);
    cp_warp warp = {.map = cp_affine_shift(dx, dy), .size = cp_sample_size(sample), .clip_boxes = true};
    if (!keeps_an_instance(step, sample, warp.map))
        return true;
    cp_sample_warp(sample, &warp);
    for (int i = 0; i < sample->labelled_count; i++)
        if (!is_large_enough(step, cp_sample_instance(sample, i)->box))
            cp_sample_drop(sample, i, (cp_fate)cp_arg_int(step, DROPPED));
    return true;
}

const cp_op cp_op_random_shift = {
    .name = "RandomShift",
    .help = "Shifts the sample by whole pixels and fills with black, unless no instance would remain.",
    .differences = "Masks are transformed too. Filtered instances join the ignore map.",
    .args =
        (const cp_arg[]){
            [SHIFT_CHANCE] = CP_PROB_ARG("prob", "0.5"),
            [MOST_SHIFT] = {"max_shift_px", CP_ARG_NUMBER, "32", .max = CP_MAX_SIDE, .whole = true,
                            .help = "maximum along each axis"},
            [LEAST_SIDE] = {"filter_thr_px", CP_ARG_NUMBER, "1", .max = CP_MAX_SIDE, .whole = true,
                            .help = "a box must stay wider and taller than this"},
            [DROPPED] = CP_DROPPED_ARG,
            {0},
        },
    .prepare = prepare_shift,
    .apply = apply_shift,
};

/* ---- FixShapeResize ---- */

enum { WIDTH, HEIGHT, KEEP_RATIO, COLOR, INTERPOLATION, CLIP_BOXES };

static const char *prepare_shape(cp_step *step, cp_pipeline *pipeline)
{
    return cp_prepare_color(step, COLOR, pipeline);
}

static cp_size frame_of(const cp_step *step)
{
    return (cp_size){.width = cp_arg_int(step, WIDTH), .height = cp_arg_int(step, HEIGHT)};
}

static bool apply_shape(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_size frame = frame_of(step), target = frame;
    if (cp_arg_int(step, KEEP_RATIO)) {
        double factor = cp_fitting_factor(cp_sample_size(sample), frame);
        target = cp_size_rescaled(cp_sample_size(sample), factor, factor);
    }
    cp_resize_to(sample, target, cp_arg_int(step, KEEP_RATIO));
    cp_sample_set_nearest(sample, cp_arg_int(step, INTERPOLATION));
    if (cp_arg_int(step, CLIP_BOXES))
        cp_sample_clip_boxes(sample);
    float rgb[3];
    cp_arg_color(step, COLOR, rgb);
    cp_sample_pad_with(sample, (cp_rect){.x2 = frame.width, .y2 = frame.height}, rgb);
    return true;
}

static void bound_shape(const cp_step *step, cp_bounds *bounds)
{
    cp_size frame = frame_of(step);
    if (!cp_arg_int(step, KEEP_RATIO)) {
        cp_bound_resize(bounds, frame, frame, false);
        return;
    }
    double rounding = 1.0 / CP_MIN(bounds->least.width, bounds->least.height); /* sides are rounded twice */
    double least = cp_fitting_factor(bounds->most, frame);
    cp_bounds_scale(bounds, fmax(least - rounding, least / 3),
                    cp_fitting_factor(bounds->least, frame) + rounding);
    bounds->least = bounds->most = frame;
}

const cp_op cp_op_fix_shape_resize = {
    .name = "FixShapeResize",
    .help = "Resizes to a width and height. With keep_ratio it fits the sample within them, and pads it.",
    .args =
        (const cp_arg[]){
            [WIDTH] = {"width", CP_ARG_NUMBER, CP_PIXELS, .required = true, .help = "output width"},
            [HEIGHT] = {"height", CP_ARG_NUMBER, CP_PIXELS, .required = true, .help = "output height"},
            [KEEP_RATIO] = {"keep_ratio", CP_ARG_BOOL, "false", .help = "pad rather than stretch"},
            [COLOR] = CP_FILL_ARG("pad_val", "0"),
            [INTERPOLATION] = CP_RESAMPLING_ARG,
            [CLIP_BOXES] = {"clip_object_border", CP_ARG_BOOL, "true", .help = "clip boxes to the image"},
            {"backend", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare_shape,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_shape,
    .bound = bound_shape,
};
