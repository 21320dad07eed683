#include "transforms/op.h"

enum { MEAN, STD, TO_RGB };

/* The step's mean and deviation, times `scale`, are on the scale of 0 to 255. */
static const char *set_normalization(const cp_step *step, double scale, bool is_rgb, cp_pipeline *pipeline)
{
    if (pipeline->normalizes)
        return "a pipeline normalises once, so remove one of the two";
    if (step->optional)
        return "it must run for every sample, so take it out of the choice";
    pipeline->normalizes = true;
    pipeline->is_rgb = is_rgb;
    for (int c = 0; c < 3; c++) {
        pipeline->mean[c] = (float)(scale * step->values[MEAN].numbers[is_rgb ? c : 2 - c]);
        pipeline->std[c] = (float)(scale * step->values[STD].numbers[is_rgb ? c : 2 - c]);
    }
    return NULL;
}

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    bool looks_like_shares = true;
    for (int c = 0; c < 3; c++)
        looks_like_shares &= step->values[MEAN].numbers[c] < 1 && step->values[STD].numbers[c] < 1;
    if (looks_like_shares && !pipeline->note)
        pipeline->note = "Normalize's mean and std are under 1, but outside Albu they are on the scale of 0 "
                         "to 255; multiply them by 255, or put the step within Albu";
    return set_normalization(step, 1, cp_arg_int(step, TO_RGB), pipeline);
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)step, (void)pipeline;
    sample->normalized = true;
    return true;
}

const cp_op cp_op_normalize = {
    .name = "Normalize",
    .help = "Makes the images float32: (value - mean) / std. The loader's options alone set the order of a "
            "batch's channels.",
    .args =
        (const cp_arg[]){
            [MEAN] = {"mean", CP_ARG_COLOR, .min = -1e6, .max = 1e6, .required = true,
                      .help = "on the scale of 0 to 255"},
            [STD] = {"std", CP_ARG_COLOR, .min = 1e-6, .max = 1e6, .required = true,
                     .help = "on the same scale"},
            [TO_RGB] = {"to_rgb", CP_ARG_BOOL, "true",
                        .help = "whether mean and std are RGB, rather than BGR"},
            {0},
        },
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply,
};

/* ---- Albumentations' ---- */

enum { MAX_PIXEL_VALUE = STD + 1, CHANCE, ALWAYS };

static const char *prepare_albu(cp_step *step, cp_pipeline *pipeline)
{
    if (cp_arg_number(step, CHANCE) < 1 && !cp_arg_int(step, ALWAYS))
        return "it must run for every sample, so set p to 1";
    return set_normalization(step, cp_arg_number(step, MAX_PIXEL_VALUE), false, pipeline);
}

const cp_op cp_op_albu_normalize = {
    .name = "Albu.Normalize",
    .help = "Within Albu, Normalize means this: (value / max_pixel_value - mean) / std.",
    .args =
        (const cp_arg[]){
            [MEAN] = {"mean", CP_ARG_COLOR, "[0.485, 0.456, 0.406]", .min = -1e6, .max = 1e6,
                      .help = "BGR, as MMDetection's Albu passes the image"},
            [STD] = {"std", CP_ARG_COLOR, "[0.229, 0.224, 0.225]", .min = 1e-6, .max = 1e6,
                     .help = "in the same order"},
            [MAX_PIXEL_VALUE] = {"max_pixel_value", CP_ARG_NUMBER, "255", .min = 1, .max = 65535,
                                 .help = "the unit of both"},
            [CHANCE] = {"p", CP_ARG_NUMBER, "1", .max = 1, .help = "must be 1"},
            [ALWAYS] = {"always_apply", CP_ARG_BOOL, "false", .help = "overrides p"},
            {0},
        },
    .prepare = prepare_albu,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply,
};
