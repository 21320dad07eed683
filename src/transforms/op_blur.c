/* Albumentations' GaussianBlur and MedianBlur. */
#include "transforms/op.h"

enum { SIDES = CP_CHANCE_ARG_COUNT, SIGMAS };

/* One number is the most, above a least that depends on the argument. */
static bool settle_range(cp_value *range, double least)
{
    if (range->count == 1) {
        range->numbers[1] = range->numbers[0];
        range->numbers[0] = least;
    }
    return range->count <= 2 && range->numbers[0] <= range->numbers[1];
}

static const char *prepare_any(cp_step *step, cp_pipeline *pipeline, double least_side)
{
    cp_prepare_chance(step, pipeline);
    pipeline->pictures += 2;
    cp_size sides;
    if (!settle_range(&step->values[SIDES], least_side) ||
        ((sides = cp_arg_size(step, SIDES, 0)).width && sides.width % 2 == 0) ||
        (sides.height && sides.height % 2 == 0))
        return "blur_limit is one odd number from 3, or two with the smaller first";
    return cp_require_bytes(pipeline);
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    (void)step;
    cp_bounds_bake(bounds);
}

static const char *prepare_gaussian(cp_step *step, cp_pipeline *pipeline)
{
    if (!settle_range(&step->values[SIGMAS], 0))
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
        cp_sample_bake(sample, CP_NODE_FILTER, (cp_filter){CP_FILTER_GAUSSIAN, side, (float)sigma});
    return true;
}

const cp_op cp_op_gaussian_blur = {
    .name = "GaussianBlur",
    .help = "Blurs the sample as it is so far. Later geometry resamples the blurred picture.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS,
            [SIDES] = {"blur_limit", CP_ARG_NUMBERS, "[3, 7]", .max = CP_MOST_BLUR, .whole = true,
                       .help = "the kernel's odd side: the most, or least and most; 0 takes it from sigma"},
            [SIGMAS] = {"sigma_limit", CP_ARG_NUMBERS, "0", .max = 10,
                        .help = "likewise; 0 takes it from the side"},
            {0},
        },
    .prepare = prepare_gaussian,
    .apply = apply_gaussian,
    .bound = bound,
};

static const char *prepare_median(cp_step *step, cp_pipeline *pipeline)
{
    return prepare_any(step, pipeline, 3);
}

static bool apply_median(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_size sides = cp_arg_size(step, SIDES, 0);
    int side = 2 * cp_random_int(&sample->random, sides.width / 2, sides.height / 2) + 1;
    if (side > 1)
        cp_sample_bake(sample, CP_NODE_FILTER, (cp_filter){CP_FILTER_MEDIAN, side, 0});
    return true;
}

const cp_op cp_op_median_blur = {
    .name = "MedianBlur",
    .help = "The same, with each channel's median.",
    .args =
        (const cp_arg[]){
            CP_CHANCE_ARGS,
            [SIDES] = {"blur_limit", CP_ARG_NUMBERS, "7", .min = 1, .max = CP_MOST_MEDIAN, .whole = true,
                       .help = "the window's odd side: the most, from 3, or least and most"},
            {0},
        },
    .prepare = prepare_median,
    .apply = apply_median,
    .bound = bound,
};
