/* MMRotate's RandomRotate. */
#include "transforms/op.h"
#include "transforms/warp.h"

enum { CHANCE, ANGLE, SQUARE_LABELS, COLOR, INTERPOLATION, FIT_BOXES };

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    step->chance = cp_arg_number(step, CHANCE);
    const char *fault = cp_count_turn(pipeline);
    return fault ? fault : cp_prepare_color(step, COLOR, pipeline);
}

static bool has_square_object(const cp_step *step, const cp_sample *sample)
{
    const cp_value *labels = &step->values[SQUARE_LABELS];
    for (int k = 0; k < labels->count; k++)
        for (int i = 0; i < sample->labelled_count; i++)
            if (cp_sample_label(sample, i) == (int)labels->numbers[k])
                return true;
    return false;
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    static const double right_angles[] = {90, 180, -90, -180};
    double angle = cp_random_between(&sample->random, -1, 1) * cp_arg_number(step, ANGLE);
    if (has_square_object(step, sample))
        angle = right_angles[cp_random_int(&sample->random, 0, 3)];
    cp_warp warp = {.map = cp_affine_about(cp_affine_turn(angle, 1), cp_sample_middle(sample)),
                    .size = cp_sample_size(sample),
                    .nearest = cp_arg_int(step, INTERPOLATION),
                    .clip_boxes = true};
    cp_arg_color(step, COLOR, warp.rgb);
    cp_sample_warp(sample, &warp);
    if (cp_arg_int(step, FIT_BOXES))
        cp_sample_fit_boxes(sample);
    return true;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    cp_bounds_scale(bounds, 1, cp_turned_span(step, ANGLE));
}

const cp_op cp_op_random_rotate = {
    .name = "RandomRotate",
    .help = "Rotates the sample about its centre by a random angle, keeping its size, as in MMRotate.",
    .differences = "See Rotate. An instance stays while any of it shows, whereas MMRotate drops a box whose "
                   "centre leaves the image.",
    .args =
        (const cp_arg[]){
            [CHANCE] = CP_PROB_ARG("prob", "0.5"),
            [ANGLE] = {"angle_range", CP_ARG_NUMBER, "180", .max = 360, .help = "maximum degrees"},
            [SQUARE_LABELS] = {"rect_obj_labels", CP_ARG_NUMBERS, .max = 1e9, .whole = true,
                               .help = "a sample with one of these labels rotates by 90 or 180 degrees"},
            [COLOR] = CP_FILL_ARG("img_border_value", "0"),
            [INTERPOLATION] = CP_RESAMPLING_ARG,
            [FIT_BOXES] = CP_RECOMPUTE_ARG,
            {"rotate_type", CP_ARG_CHOICE, "\"Rotate\"", .choices = CP_CHOICES("Rotate", "mmrotate.Rotate"),
             .help = "the only kind"},
            {"mask_border_value", .kind = CP_ARG_UNUSED},
            {"seg_ignore_label", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare,
    .apply = apply,
    .bound = bound,
};
