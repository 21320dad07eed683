/* Albumentations' moves that keep every pixel. */
#include "transforms/albu.h"

static const cp_arg chance_args[] = {CP_CHANCE_ARGS("0.5"), {0}};

static const char *prepare_turn(cp_step *step, cp_pipeline *pipeline)
{
    cp_prepare_chance(step, pipeline);
    return cp_count_turn(pipeline);
}

static bool apply_turn(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)step, (void)pipeline;
    int quarters = cp_random_int(&sample->random, 0, 3);
    if (quarters % 2)
        cp_sample_move(sample, (cp_affine){0, 1, 0, -1, 0, sample->width},
                       (cp_size){sample->height, sample->width});
    if (quarters / 2)
        cp_sample_flip(sample, true, true);
    return true;
}

static void bound_turn(const cp_step *step, cp_bounds *bounds)
{
    (void)step;
    cp_bounds turned = *bounds;
    turned.least = (cp_size){bounds->least.height, bounds->least.width};
    turned.most = (cp_size){bounds->most.height, bounds->most.width};
    cp_bounds_include(bounds, &turned);
}

const cp_op cp_op_random_rotate90 = {
    .name = "RandomRotate90",
    .help = "Rotates the sample by 0, 90, 180 or 270 degrees.",
    .args = chance_args,
    .prepare = prepare_turn,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_turn,
    .bound = bound_turn,
};

static bool apply_transpose(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)step, (void)pipeline;
    cp_sample_move(sample, (cp_affine){.xy = 1, .yx = 1},
                   (cp_size){.width = sample->height, .height = sample->width});
    return true;
}

const cp_op cp_op_transpose = {
    .name = "Transpose",
    .help = "Exchanges rows and columns.",
    .args = chance_args,
    .prepare = prepare_turn,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_transpose,
    .bound = bound_turn,
};

static bool apply_symmetry(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    int symmetry = cp_random_int(&sample->random, 0, 7);
    if (symmetry & 4)
        apply_transpose(step, pipeline, sample);
    cp_sample_flip(sample, symmetry & 1, symmetry & 2);
    return true;
}

const cp_op cp_op_d4 = {
    .name = "D4",
    .help = "Applies one of a square's eight symmetries: a rotation by right angles, with or without a flip.",
    .args = (const cp_arg[]){CP_CHANCE_ARGS("1"), {0}},
    .prepare = prepare_turn,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_symmetry,
    .bound = bound_turn,
};

static bool apply_horizontal(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)step, (void)pipeline;
    cp_sample_flip(sample, true, false);
    return true;
}

const cp_op cp_op_horizontal_flip = {
    .name = "HorizontalFlip",
    .help = "Flips left and right.",
    .args = chance_args,
    .prepare = cp_prepare_chance,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_horizontal,
};

static bool apply_vertical(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)step, (void)pipeline;
    cp_sample_flip(sample, false, true);
    return true;
}

const cp_op cp_op_vertical_flip = {
    .name = "VerticalFlip",
    .help = "Flips top and bottom.",
    .args = chance_args,
    .prepare = cp_prepare_chance,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_vertical,
};
