/* Albumentations' moves that keep every pixel. */
#include "transforms/op.h"

static const cp_arg chance_args[] = {CP_CHANCE_ARGS, {0}};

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
    .help = "Turns the sample by none to three quarter turns.",
    .args = chance_args,
    .prepare = prepare_turn,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_turn,
    .bound = bound_turn,
};

static bool apply_flip(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    bool horizontal = step->op->name[0] == 'H';
    cp_sample_flip(sample, horizontal, !horizontal);
    return true;
}

const cp_op cp_op_horizontal_flip = {
    .name = "HorizontalFlip",
    .help = "Mirrors left and right.",
    .args = chance_args,
    .prepare = cp_prepare_chance,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_flip,
};

const cp_op cp_op_vertical_flip = {
    .name = "VerticalFlip",
    .help = "Mirrors top and bottom.",
    .args = chance_args,
    .prepare = cp_prepare_chance,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply_flip,
};
