/* Whole steps of each family's smallest model. On a GPU a shape's first step runs directly, its second is
 * captured and the rest are replayed. Each starts from the CPU's weights, so that differences do not
 * compound. A two-stage detector's proposals are pinned, since a rounding that swapped two of them would
 * change which are sampled. */
#include <stdlib.h>

#include "model/ops/batch_norm.h"
#include "model/ops/operations.h"
#include "model/selftest/harness.h"

enum { FREEZE_AFTER = 4, STEPS = 5 };

static const cd_shape usual = {.batch = 2, .height = 96, .width = 128};
static const cd_shape smaller = {.batch = 2, .height = 64, .width = 96};
static const cd_shape predicted = {.batch = 1, .height = 64, .width = 96};

/* Half precision moves a few priors from one instance to another, each with its whole gradient. */
static const double loss_tolerances[CD_PRECISIONS] = {1e-3, 0.1, 0.05};
static const double gradient_tolerances[CD_PRECISIONS] = {1e-2, 0.25, 0.15};

static cd_pair ema_between(cd_harness *harness, size_t first, size_t end)
{
    return cd_pair_of(harness->engines[0].weights.ema + first, harness->engines[1].weights.ema + first,
                      end - first);
}

/* As drawn, the network is chaotic: each norm and activation magnifies a rounding, until bfloat16 gradients
 * have little to do with float32 ones. Shifting the norms into the activations' straight part makes the
 * comparison meaningful. */
static void start_weights(cd_harness *harness)
{
    const cd_graph *graph = &harness->graph;
    float *weights = harness->engines[CD_REFERENCE].weights.weights;
    cd_draw_test_weights(harness);
    for (const cd_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->operation != &cd_batch_norm_op || harness->precision == CD_FLOAT32)
            continue;
        const cd_parameter *bias = &graph->parameters[node->parameters[CD_NORM_BIAS]];
        for (size_t c = 0; c < bias->count; c++)
            weights[bias->offset + c] = 3;
    }
}

/* With SGD and no momentum, the first moments are the gradients after unscaling. */
static void compare_step(cd_harness *harness, int step, const cp_batch *batch, const cp_batch *next)
{
    static const int classes[CD_SYNTHETIC_LABELS] = {2, 0, 1};
    size_t trained = cd_trained_floats(&harness->graph);
    size_t all = cd_weight_floats(&harness->graph);
    cd_pin_proposals(&harness->graph, harness->engines[CD_REFERENCE].weights.weights);
    cd_pair_copy_reference(harness, cd_pair_weights(harness, 0, all));
    for (cd_engine *side = harness->engines; side < harness->engines + CD_SIDES; side++) {
        float scale = side->capacity.precision == CD_FLOAT16 ? (float)(4 << step) : 0;
        cd_loss_options options = {.class_of_label = classes,
                                   .top_k = 13 - step,
                                   .random = {(uint64_t)step},
                                   .loss_scale = scale,
                                   .frozen_norms = step > FREEZE_AFTER};
        cd_update update = {
            .sgd = true, .rate = 1e-3F * (float)step, .ema_momentum = 1, .step = step, .loss_scale = scale};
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
                      cd_pair_overall(harness, cd_pair_weights(harness, trained, all)),
                      cd_harness_tolerance(harness));
}

/* The last map that prediction reads, of those that are there before any mask is made. */
static int last_map_read(const cd_graph *graph)
{
    for (const cd_node *node = &graph->nodes[graph->node_count - 1];; node--) {
        int value = node->inputs[node->input_count - 1];
        if (graph->nodes[graph->values[value].maker].phase != CD_MASKING)
            return value;
    }
}

/* An untrained model's scores are too alike to compare its detections, so this compares the last map that the
 * graph reads. The limit changes each time, which a replayed CUDA graph must heed. */
static void compare_prediction(cd_harness *harness, const cp_batch *batch, int limit)
{
    cd_detect_options options = {.iou_threshold = 0.5F,
                                 .candidates = 20,
                                 .max_detections = limit,
                                 .width = batch->width,
                                 .height = batch->height};
    cd_pin_proposals(&harness->graph, harness->engines[CD_REFERENCE].weights.ema);
    cd_pair_copy_reference(harness, ema_between(harness, 0, cd_weight_floats(&harness->graph)));
    cd_pair features;
    int counts[CD_SIDES];
    for (int side = 0; side < CD_SIDES; side++) {
        cd_engine *engine = &harness->engines[side];
        cd_scored_box found[STEPS];
        if (cd_engine_detect(engine, batch, &cd_synthetic_normalization, &options, found, &counts[side],
                             &harness->failure) != CP_OK)
            return;
        features.on[side] = cd_engine_last_input(engine, last_map_read(&harness->graph));
    }
    features.on[CD_TESTED].batch = features.on[CD_REFERENCE].batch; /* a GPU has rows to spare for RoIs */
    cd_harness_report(harness, "detections", abs(counts[CD_TESTED] - counts[CD_REFERENCE]), 0);
    cd_harness_report(harness, "predicted features", cd_pair_overall(harness, features),
                      4 * cd_harness_tolerance(harness));
}

static void compare_estimated_statistics(cd_harness *harness, const cp_batch *batch)
{
    for (cd_engine *side = harness->engines; side < harness->engines + CD_SIDES; side++)
        if (cd_engine_move_statistics(side, batch, &cd_synthetic_normalization, &harness->failure) != CP_OK)
            return;
    cd_pair statistics =
        ema_between(harness, cd_trained_floats(&harness->graph), cd_weight_floats(&harness->graph));
    cd_harness_report(harness, "statistics from a tile", cd_pair_overall(harness, statistics),
                      cd_harness_tolerance(harness));
}

/* The last batch is for prediction. */
static void compare_steps(cd_harness *harness, const cd_synthetic_batch batches[STEPS + 1])
{
    const cp_batch *image = &batches[STEPS].view;
    start_weights(harness);
    for (int i = 0; i < STEPS && harness->failure.status == CP_OK; i++) {
        compare_step(harness, i + 1, &batches[i].view, i % 2 ? NULL : &batches[i + 1].view);
        if (i != 1 && harness->failure.status == CP_OK) /* also between a batch's upload and its step */
            compare_prediction(harness, image, i + 1);
    }
    if (harness->failure.status == CP_OK)
        compare_estimated_statistics(harness, image);
}

static void test_model(cd_harness *harness, const cd_model *model)
{
    cd_synthetic_batch batches[STEPS + 1] = {0};
    bool ready = cd_harness_build(harness, model) &&
                 cd_harness_open(harness, cd_synthetic_capacity(usual, predicted), 0);
    for (int i = 0; ready && i <= STEPS; i++) {
        cd_shape shape = i == 2 ? smaller : usual;
        ready = cd_make_synthetic_batch(harness, i == STEPS ? predicted : shape, 10 + 5 * i, &batches[i]);
    }
    if (ready)
        compare_steps(harness, batches);
    cd_harness_end(harness);
    for (int i = 0; i <= STEPS; i++)
        free(batches[i].block);
}

void cd_test_steps(const cd_selftest *test, cd_precision precision)
{
    cd_test_each_family(test, precision, "whole steps", test_model);
}
