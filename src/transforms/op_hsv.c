#include "image/kernels.h"
#include "transforms/op.h"

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    double shifts[3];
    for (int i = 0; i < 3; i++) {
        double shift = cp_random_between(&sample->random, -1, 1) * cp_arg_number(step, i);
        shifts[i] = (int)shift * cp_random_int(&sample->random, 0, 1);
    }
    cp_sample_recolor(sample, pipeline->kernels->shift_hsv, shifts, 3);
    return true;
}

const cp_op cp_op_hsv = {
    .name = "YOLOXHSVRandomAug",
    .help = "Adds random integers in OpenCV's 8-bit HSV. Each channel is left alone half the time.",
    .args =
        (const cp_arg[]){
            {"hue_delta", CP_ARG_NUMBER, "5", .max = 180, .help = "maximum shift; a full circle is 180"},
            {"saturation_delta", CP_ARG_NUMBER, "30", .max = 255, .help = "maximum shift"},
            {"value_delta", CP_ARG_NUMBER, "30", .max = 255, .help = "maximum shift"},
            {0},
        },
    .prepare = cp_prepare_bytes,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply,
};
