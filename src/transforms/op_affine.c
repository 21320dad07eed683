/* MMDetection's RandomAffine and Rotate. */
#include "transforms/magnitude.h"
#include "transforms/warp.h"

static const char *prepare_turn(cp_step *step, int color, cp_pipeline *pipeline)
{
    const char *fault = cp_count_turn(pipeline);
    return fault ? fault : cp_prepare_color(step, color, pipeline);
}

/* ---- RandomAffine ---- */

enum { ANGLE, SHIFT, SCALES, SHEAR, BORDER, COLOR, CLIP_BOXES, FIT_BOXES };

static const char *prepare_affine(cp_step *step, cp_pipeline *pipeline)
{
    return prepare_turn(step, COLOR, pipeline);
}

static double draw_within(const cp_step *step, int arg, cp_sample *sample)
{
    return cp_random_between(&sample->random, -1, 1) * cp_arg_number(step, arg);
}

static cp_size bordered(const cp_step *step, cp_size size)
{
    cp_size border = cp_arg_size(step, BORDER, 0);
    return (cp_size){size.width + 2 * border.width, size.height + 2 * border.height};
}

static bool apply_affine(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_warp warp = {.size = bordered(step, cp_sample_size(sample)),
                    .clip_boxes = cp_arg_int(step, CLIP_BOXES)};
    double angle = draw_within(step, ANGLE, sample), scale = cp_arg_draw(step, SCALES, sample);
    cp_affine then = CP_IDENTITY;
    then.xy = tan(draw_within(step, SHEAR, sample) * CP_PI / 180);
    then.yx = tan(draw_within(step, SHEAR, sample) * CP_PI / 180);
    then.x0 = draw_within(step, SHIFT, sample) * warp.size.width;
    then.y0 = draw_within(step, SHIFT, sample) * warp.size.height;
    warp.map = cp_affine_about(cp_affine_then(cp_affine_turn(angle, scale), then), (cp_point){0.5, 0.5});
    cp_arg_color(step, COLOR, warp.rgb);
    cp_sample_warp(sample, &warp);
    if (cp_arg_int(step, FIT_BOXES))
        cp_sample_fit_boxes(sample);
    return true;
}

static void bound_affine(const cp_step *step, cp_bounds *bounds)
{
    const double *scales = step->values[SCALES].numbers;
    double shear = tan(cp_arg_number(step, SHEAR) * CP_PI / 180);
    cp_size least = bordered(step, bounds->least), most = bordered(step, bounds->most);
    cp_bounds_scale(bounds, fmin(scales[0], scales[1]) * (1 - shear),
                    fmax(scales[0], scales[1]) * cp_turned_span(step, ANGLE) * (1 + shear));
    bounds->least = (cp_size){cp_to_side(least.width), cp_to_side(least.height)};
    bounds->most = (cp_size){cp_to_side(most.width), cp_to_side(most.height)};
}

const cp_op cp_op_random_affine = {
    .name = "RandomAffine",
    .help = "Scales, rotates and shears about the top-left pixel, then translates. A new box encloses the "
            "old one's corners.",
    .differences = "Masks are transformed too. Boxes move exactly with the pixels, whereas MMDetection's "
                   "rotate about a point half a pixel away. The image's edge is not blended with the border.",
    .args =
        (const cp_arg[]){
            [ANGLE] = {"max_rotate_degree", CP_ARG_NUMBER, "10", .max = 360,
                       .help = "maximum in either direction"},
            [SHIFT] = {"max_translate_ratio", CP_ARG_NUMBER, "0.1", .max = 1,
                       .help = "maximum fraction of each side"},
            [SCALES] = {"scaling_ratio_range", CP_ARG_PAIR, "[0.5, 1.5]", .min = 0.01, .max = 100,
                        .help = "min and max"},
            [SHEAR] = {"max_shear_degree", CP_ARG_NUMBER, "2", .max = 40, .help = "maximum along each axis"},
            [BORDER] = {"border", CP_ARG_PAIR, "[0, 0]", .min = -CP_MAX_SIDE, .max = CP_MAX_SIDE,
                        .whole = true, .help = "twice this is added to the width and height"},
            [COLOR] = CP_FILL_ARG("border_val", "114"),
            [CLIP_BOXES] = {"bbox_clip_border", CP_ARG_BOOL, "true", .help = "clip boxes to the sample"},
            [FIT_BOXES] = CP_RECOMPUTE_ARG,
            {0},
        },
    .prepare = prepare_affine,
    .apply = apply_affine,
    .bound = bound_affine,
};

/* ---- Rotate ---- */

enum { REVERSAL = CP_MAGNITUDE_ARGS_END, ROTATE_COLOR, INTERPOLATION, ROTATE_FIT_BOXES };

static const char *prepare_rotate(cp_step *step, cp_pipeline *pipeline)
{
    const char *fault = cp_prepare_magnitude(step);
    return fault ? fault : prepare_turn(step, ROTATE_COLOR, pipeline);
}

static bool apply_rotate(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    double angle = cp_draw_magnitude(step, sample);
    if (cp_sample_random(sample) >= cp_arg_number(step, REVERSAL))
        angle = -angle;
    cp_warp warp = {.map = cp_affine_about(cp_affine_turn(angle, 1), cp_sample_middle(sample)),
                    .size = cp_sample_size(sample),
                    .nearest = cp_arg_int(step, INTERPOLATION),
                    .clip_boxes = true};
    cp_arg_color(step, ROTATE_COLOR, warp.rgb);
    cp_sample_warp(sample, &warp);
    if (cp_arg_int(step, ROTATE_FIT_BOXES))
        cp_sample_fit_boxes(sample);
    return true;
}

static void bound_rotate(const cp_step *step, cp_bounds *bounds)
{
    cp_bounds_scale(bounds, 1, cp_turned_span(step, CP_MAX_MAG) + 0.001); /* angles are rounded */
}

const cp_op cp_op_rotate = {
    .name = "Rotate",
    .help =
        "Rotates the sample about its centre, keeping its size. A new box encloses the old one's corners.",
    .differences = "See RandomAffine. The border is empty in masks, and 255 in semantic maps.",
    .args =
        (const cp_arg[]){
            CP_MAGNITUDE_ARGS("0", "30", 180, "degrees"),
            [REVERSAL] = {"reversal_prob", CP_ARG_NUMBER, "0.5", .max = 1,
                          .help = "probability of rotating clockwise"},
            [ROTATE_COLOR] = CP_FILL_ARG("img_border_value", "128"),
            [INTERPOLATION] = CP_RESAMPLING_ARG,
            [ROTATE_FIT_BOXES] = CP_RECOMPUTE_ARG,
            {"mask_border_value", .kind = CP_ARG_UNUSED},
            {"seg_ignore_label", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare_rotate,
    .apply = apply_rotate,
    .bound = bound_rotate,
};
