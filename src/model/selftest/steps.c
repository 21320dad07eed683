/* Whole steps of nano. On a GPU a shape's first step runs directly, its second is captured and the rest are
 * replayed. Each starts from the CPU's weights, so that differences do not compound. */
#include <stdlib.h>

#include "model/rtmdet.h"
#include "model/selftest/rig.h"

enum { FREEZE_AFTER = 4, STEPS = 5 };

static const cd_shape usual = {2, 96, 128}, smaller = {2, 64, 96}, predicted = {1, 64, 96};

/* Half precision moves a few priors from one instance to another, each with its whole gradient. */
static const double loss_tolerances[CD_PRECISIONS] = {1e-3, 0.1, 0.05},
                    gradient_tolerances[CD_PRECISIONS] = {1e-2, 0.25, 0.15};

static cd_twin weights_between(cd_rig *rig, size_t first, size_t end)
{
    return cd_twin_of(rig->engines[0].weights.weights + first, rig->engines[1].weights.weights + first,
                      end - first);
}

/* As drawn, the network is chaotic: each norm and SiLU magnifies a rounding, until bfloat16 gradients have
 * little to do with float32 ones. Shifting the norms into the straighter part of SiLU makes the comparison
 * tell. */
static void start_weights(cd_rig *rig)
{
    const cd_weights *weights = &rig->engines[CD_REFERENCE].weights;
    for (size_t i = 0; i < rig->graph.parameter_count; i++)
        cd_graph_draw_parameter(&rig->graph, i, 1, weights->weights + rig->graph.parameters[i].offset);
    for (const cd_node *node = rig->graph.nodes; node < rig->graph.nodes + rig->graph.node_count; node++)
        for (int c = 0; node->op == CD_OP_NORM && c < rig->graph.values[node->output].channels; c++)
            weights->weights[rig->graph.parameters[node->bias].offset + (size_t)c] =
                rig->precision == CD_FLOAT32 ? 0 : 3;
}

/* With SGD and no momentum, the first moments are the gradients after unscaling. */
static void compare_step(cd_rig *rig, int step, const cp_batch *batch, const cp_batch *next)
{
    static const int classes[CD_MADE_UP_LABELS] = {2, 0, 1};
    size_t trained = cd_trained_floats(&rig->graph), all = cd_weight_floats(&rig->graph);
    cd_twin_copy_reference(rig, weights_between(rig, 0, all));
    for (cd_engine *side = rig->engines; side < rig->engines + CD_SIDES; side++) {
        float scale = side->capacity.precision == CD_FLOAT16 ? (float)(4 << step) : 0;
        cd_loss_options options = {classes, 13 - step, .loss_scale = scale,
                                   .frozen_norms = step > FREEZE_AFTER};
        cd_update update = {true, 1e-3F * (float)step, .average_momentum = 1, step, scale};
        cd_engine_start_step(side, batch, &cd_made_up_normalization, &options, &update, &rig->failure);
        if (next && side->backend->stage)
            side->backend->stage(side->device, next);
    }
    cd_losses losses[CD_SIDES];
    if (!cd_rig_wait(rig, losses))
        return;
    cd_rig_compare_losses(rig, losses, loss_tolerances[rig->precision]);
    cd_twin gradients =
        cd_twin_of(rig->engines[0].weights.first_moments, rig->engines[1].weights.first_moments, trained);
    cd_rig_report(rig, "gradients", cd_twin_overall(rig, gradients), gradient_tolerances[rig->precision]);
    cd_rig_report(rig, "running statistics", cd_twin_overall(rig, weights_between(rig, trained, all)),
                  cd_rig_tolerance(rig));
}

static void compare_prediction(cd_rig *rig, const cp_batch *batch)
{
    cd_twin_copy_reference(rig, cd_twin_of(rig->engines[0].weights.averages, rig->engines[1].weights.averages,
                                           cd_weight_floats(&rig->graph)));
    cd_head heads[CD_SIDES];
    for (int side = 0; side < CD_SIDES; side++)
        if (cd_engine_predict(&rig->engines[side], batch, &cd_made_up_normalization, &heads[side],
                              &rig->failure) != CP_OK)
            return;
    cd_twin features = {{heads[0].mask_features, heads[1].mask_features}};
    cd_rig_report(rig, "predicted mask features", cd_twin_overall(rig, features), 4 * cd_rig_tolerance(rig));
}

static void compare_estimated_statistics(cd_rig *rig, const cp_batch *batch)
{
    size_t trained = cd_trained_floats(&rig->graph), all = cd_weight_floats(&rig->graph);
    float *averages[] = {rig->engines[0].weights.averages, rig->engines[1].weights.averages};
    for (int side = 0; side < CD_SIDES; side++)
        if (cd_engine_move_statistics(&rig->engines[side], batch, &cd_made_up_normalization, &rig->failure) !=
            CP_OK)
            return;
    cd_twin statistics = cd_twin_of(averages[0] + trained, averages[1] + trained, all - trained);
    cd_rig_report(rig, "statistics from a tile", cd_twin_overall(rig, statistics), cd_rig_tolerance(rig));
}

void cd_test_steps(const cd_selftest *test, cd_precision precision)
{
    cd_rig rig;
    cd_made_up_batch batches[STEPS + 1] = {0};
    if (!cd_rig_begin(&rig, test, "whole steps", precision))
        return;
    bool ready = cd_build_rtmdet(&rig.graph, cd_models, CD_MADE_UP_LABELS, &rig.failure) == CP_OK &&
                 cd_rig_open(&rig, cd_made_up_capacity(usual, predicted), 0);
    for (int i = 0; ready && i <= STEPS; i++)
        ready = cd_make_up_batch(&rig,
                                 i == STEPS ? predicted
                                 : i == 2   ? smaller
                                            : usual,
                                 10 + 5 * i, &batches[i]);
    if (ready)
        start_weights(&rig);
    for (int i = 0; ready && i < STEPS && rig.failure.status == CP_OK; i++) {
        compare_step(&rig, i + 1, &batches[i].view, i % 2 ? NULL : &batches[i + 1].view);
        if (i != 1 && rig.failure.status == CP_OK) /* also between a batch's upload and its step */
            compare_prediction(&rig, &batches[STEPS].view);
    }
    if (ready && rig.failure.status == CP_OK)
        compare_estimated_statistics(&rig, &batches[STEPS].view);
    cd_rig_end(&rig);
    for (int i = 0; i <= STEPS; i++)
        free(batches[i].block);
}
