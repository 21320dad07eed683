/* Whole steps of nano. On a GPU a shape's first step runs directly, its second is captured and the rest are
 * replayed. Each starts from the CPU's weights, so that differences do not compound. */
#include <stdlib.h>

#include "model/families/rtmdet/rtmdet.h"
#include "model/selftest/harness.h"

enum { FREEZE_AFTER = 4, STEPS = 5 };

static const cd_shape usual = {2, 96, 128}, smaller = {2, 64, 96}, predicted = {1, 64, 96};

/* Half precision moves a few priors from one instance to another, each with its whole gradient. */
static const double loss_tolerances[CD_PRECISIONS] = {1e-3, 0.1, 0.05},
                    gradient_tolerances[CD_PRECISIONS] = {1e-2, 0.25, 0.15};

static cd_pair weights_between(cd_harness *harness, size_t first, size_t end)
{
    return cd_pair_of(harness->engines[0].weights.weights + first,
                      harness->engines[1].weights.weights + first, end - first);
}

/* As drawn, the network is chaotic: each norm and SiLU magnifies a rounding, until bfloat16 gradients have
 * little to do with float32 ones. Shifting the norms into the straighter part of SiLU makes the comparison
 * tell. */
static void start_weights(cd_harness *harness)
{
    const cd_weights *weights = &harness->engines[CD_REFERENCE].weights;
    for (size_t i = 0; i < harness->graph.parameter_count; i++)
        cd_graph_draw_parameter(&harness->graph, i, 1,
                                weights->weights + harness->graph.parameters[i].offset);
    for (const cd_node *node = harness->graph.nodes; node < harness->graph.nodes + harness->graph.node_count;
         node++)
        for (int c = 0; node->op == CD_OP_NORM && c < harness->graph.values[node->output].channels; c++)
            weights->weights[harness->graph.parameters[node->bias].offset + (size_t)c] =
                harness->precision == CD_FLOAT32 ? 0 : 3;
}

/* With SGD and no momentum, the first moments are the gradients after unscaling. */
static void compare_step(cd_harness *harness, int step, const cp_batch *batch, const cp_batch *next)
{
    static const int classes[CD_SYNTHETIC_LABELS] = {2, 0, 1};
    size_t trained = cd_trained_floats(&harness->graph), all = cd_weight_floats(&harness->graph);
    cd_pair_copy_reference(harness, weights_between(harness, 0, all));
    for (cd_engine *side = harness->engines; side < harness->engines + CD_SIDES; side++) {
        float scale = side->capacity.precision == CD_FLOAT16 ? (float)(4 << step) : 0;
        cd_loss_options options = {classes, 13 - step, .loss_scale = scale,
                                   .frozen_norms = step > FREEZE_AFTER};
        cd_update update = {true, 1e-3F * (float)step, .ema_momentum = 1, step, scale};
        cd_engine_start_step(side, batch, &cd_synthetic_normalization, &options, &update, &harness->failure);
        if (next && side->backend->stage)
            side->backend->stage(side->device, next);
    }
    cd_losses losses[CD_SIDES];
    if (!cd_harness_wait(harness, losses))
        return;
    cd_harness_compare_losses(harness, losses, loss_tolerances[harness->precision]);
    cd_pair gradients = cd_pair_of(harness->engines[0].weights.first_moments,
                                   harness->engines[1].weights.first_moments, trained);
    cd_harness_report(harness, "gradients", cd_pair_overall(harness, gradients),
                      gradient_tolerances[harness->precision]);
    cd_harness_report(harness, "running statistics",
                      cd_pair_overall(harness, weights_between(harness, trained, all)),
                      cd_harness_tolerance(harness));
}

static void compare_prediction(cd_harness *harness, const cp_batch *batch)
{
    cd_pair_copy_reference(harness,
                           cd_pair_of(harness->engines[0].weights.ema, harness->engines[1].weights.ema,
                                      cd_weight_floats(&harness->graph)));
    cd_head heads[CD_SIDES];
    for (int side = 0; side < CD_SIDES; side++)
        if (cd_engine_predict(&harness->engines[side], batch, &cd_synthetic_normalization, &heads[side],
                              &harness->failure) != CP_OK)
            return;
    cd_pair features = {{heads[0].mask_features, heads[1].mask_features}};
    cd_harness_report(harness, "predicted mask features", cd_pair_overall(harness, features),
                      4 * cd_harness_tolerance(harness));
}

static void compare_estimated_statistics(cd_harness *harness, const cp_batch *batch)
{
    size_t trained = cd_trained_floats(&harness->graph), all = cd_weight_floats(&harness->graph);
    float *ema[] = {harness->engines[0].weights.ema, harness->engines[1].weights.ema};
    for (int side = 0; side < CD_SIDES; side++)
        if (cd_engine_move_statistics(&harness->engines[side], batch, &cd_synthetic_normalization,
                                      &harness->failure) != CP_OK)
            return;
    cd_pair statistics = cd_pair_of(ema[0] + trained, ema[1] + trained, all - trained);
    cd_harness_report(harness, "statistics from a tile", cd_pair_overall(harness, statistics),
                      cd_harness_tolerance(harness));
}

void cd_test_steps(const cd_selftest *test, cd_precision precision)
{
    cd_harness harness;
    cd_synthetic_batch batches[STEPS + 1] = {0};
    if (!cd_harness_begin(&harness, test, "whole steps", precision))
        return;
    bool ready = cd_build_rtmdet(&harness.graph, cd_models, CD_SYNTHETIC_LABELS, &harness.failure) == CP_OK &&
                 cd_harness_open(&harness, cd_synthetic_capacity(usual, predicted), 0);
    for (int i = 0; ready && i <= STEPS; i++)
        ready = cd_make_synthetic_batch(&harness,
                                        i == STEPS ? predicted
                                        : i == 2   ? smaller
                                                   : usual,
                                        10 + 5 * i, &batches[i]);
    if (ready)
        start_weights(&harness);
    for (int i = 0; ready && i < STEPS && harness.failure.status == CP_OK; i++) {
        compare_step(&harness, i + 1, &batches[i].view, i % 2 ? NULL : &batches[i + 1].view);
        if (i != 1 && harness.failure.status == CP_OK) /* also between a batch's upload and its step */
            compare_prediction(&harness, &batches[STEPS].view);
    }
    if (ready && harness.failure.status == CP_OK)
        compare_estimated_statistics(&harness, &batches[STEPS].view);
    cd_harness_end(&harness);
    for (int i = 0; i <= STEPS; i++)
        free(batches[i].block);
}
