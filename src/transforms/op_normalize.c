#include "transforms/op.h"

enum { MEAN, STD, TO_RGB };

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    if (pipeline->normalizes)
        return "a pipeline normalises once, so remove one of the two";
    if (step->optional)
        return "it must run for every sample, so take it out of the choice";
    pipeline->normalizes = true;
    pipeline->is_rgb = cp_arg_int(step, TO_RGB);
    for (int c = 0; c < 3; c++) {
        pipeline->mean[c] = (float)step->values[MEAN].numbers[pipeline->is_rgb ? c : 2 - c];
        pipeline->std[c] = (float)step->values[STD].numbers[pipeline->is_rgb ? c : 2 - c];
    }
    return NULL;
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
    .apply = apply,
};
