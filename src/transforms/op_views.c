/* MultiScaleFlipAug: several samples of each image. */
#include "transforms/op.h"

enum { SCALES, FACTORS, FLIPS, DIRECTIONS, KEEP_RATIO, INTERPOLATION };
enum { HORIZONTAL, VERTICAL, DIAGONAL };

static int size_count(const cp_step *step)
{
    return cp_arg_given(step, SCALES) ? step->values[SCALES].count / 2 : step->values[FACTORS].count;
}

static int views_of_a_size(const cp_step *step)
{
    return 1 + (cp_arg_int(step, FLIPS) ? step->values[DIRECTIONS].count : 0);
}

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    for (const cp_step *earlier = pipeline->steps; earlier < step; earlier++)
        if (earlier->op == step->op)
            return "a pipeline has one at most";
    pipeline->views = size_count(step) * views_of_a_size(step);
    return step->optional ? "it must run for every sample, so take it out of the choice" : NULL;
}

static cp_size target_of(const cp_step *step, int number, cp_size size)
{
    double factor = step->values[FACTORS].numbers[number];
    return cp_arg_given(step, SCALES) ? cp_arg_size(step, SCALES, number)
                                      : cp_size_rescaled(size, factor, factor);
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    int view = sample->origin.view, flip = view % views_of_a_size(step);
    cp_resize_to(sample, target_of(step, view / views_of_a_size(step), cp_sample_size(sample)),
                 cp_arg_int(step, KEEP_RATIO));
    cp_sample_set_nearest(sample, cp_arg_int(step, INTERPOLATION));
    if (flip) {
        int direction = (int)step->values[DIRECTIONS].numbers[flip - 1];
        cp_sample_flip(sample, direction != VERTICAL, direction != HORIZONTAL);
    }
    return true;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    const cp_bounds before = *bounds;
    for (int i = 0; i < size_count(step); i++) {
        cp_bounds view = before;
        cp_bound_resize(&view, target_of(step, i, before.least), target_of(step, i, before.most),
                        cp_arg_int(step, KEEP_RATIO));
        if (i)
            cp_bounds_include(bounds, &view);
        else
            *bounds = view;
    }
}

const cp_op cp_op_multi_scale_flip_aug = {
    .name = "MultiScaleFlipAug",
    .help = "Makes test-time views of each image at each size, plain and then flipped, and runs its "
            "transforms on each.",
    .differences = "The views are consecutive samples, not lists within one. Each has its own to_source.",
    .args =
        (const cp_arg[]){
            [SCALES] = {"scales", CP_ARG_PAIRS, CP_PIXELS, .help = "each as width and height"},
            [FACTORS] = {"scale_factor", CP_ARG_NUMBERS, "1", .min = 0.001, .max = 1000,
                         .help = "used if there are no scales"},
            [FLIPS] = {"allow_flip", CP_ARG_BOOL, "false", .help = "add a flipped view for each direction"},
            [DIRECTIONS] = {"flip_direction", CP_ARG_CHOICES, "\"horizontal\"",
                            .choices = CP_CHOICES("horizontal", "vertical", "diagonal"),
                            .help = "as in RandomFlip"},
            [KEEP_RATIO] = {"resize_cfg.keep_ratio", CP_ARG_BOOL, "true", .help = "as in Resize"},
            [INTERPOLATION] = {"resize_cfg.interpolation", CP_ARG_CHOICE, "\"bilinear\"",
                               .choices = CP_CHOICES("bilinear", "nearest"), .help = "as in Resize"},
            {"transforms", CP_ARG_STEPS, .help = "to run on each view"},
            {"flip_cfg", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare,
    .apply = apply,
    .bound = bound,
};
