/* Whole steps and a prediction of each family's smallest model, under ordinary weights, compared layer by
 * layer. An untrained network magnifies each rounding, so its ends say little in half precision. Instead the
 * device takes the pass first, undisturbed, in an arena that keeps every tensor between guard gaps. The CPU
 * then takes the same pass, and swaps each tensor that it makes for the device's once they are compared. So
 * every layer has the same inputs on both sides, and is held to the tolerance of one operation. */
#include <stdlib.h>

#include "model/ops/batch_norm.h"
#include "model/ops/conv.h"
#include "model/ops/operations.h"
#include "model/selftest/harness.h"

enum { DETECTIONS = 5 };

static const cd_shape usual = {.batch = 2, .height = 96, .width = 128};
static const cd_shape smaller = {.batch = 1, .height = 64, .width = 96};

typedef struct {
    double deviation;
    char name[160];
} worst_tensor;

typedef struct {
    cd_harness *harness;
    const cd_program *tested; /* it numbers its buffers as the CPU's program does */
    cd_shape shape;
    worst_tensor output, gradient, rois;
} comparison;

/* The first NaN stays, since it causes the others. */
static bool is_worse(double deviation, const worst_tensor *worst)
{
    return !isnan(worst->deviation) && !(deviation < worst->deviation);
}

static void report(const cd_harness *harness, const worst_tensor *worst)
{
    cd_harness_report(harness, worst->name, worst->deviation, cd_harness_tolerance(harness));
}

/* ---- After each of the CPU's instructions ---- */

static cd_pair whole_pair_of_buffer(const comparison *c, const cd_program *program, int buffer)
{
    const cd_program *programs[CD_SIDES] = {program, c->tested};
    cd_pair pair;
    for (int side = 0; side < CD_SIDES; side++) {
        const cd_engine *engine = &c->harness->engines[side];
        const cd_buffer *placed = &programs[side]->buffers[buffer];
        pair.on[side] = cd_value_tensor(&engine->capacity, placed->value, c->shape);
        pair.on[side].data = (float *)(engine->arena + placed->offset);
    }
    return pair;
}

/* Of a RoI map, the CPU makes only the rows that its list has items for. */
static cd_pair pair_of_buffer(const comparison *c, const cd_program *program, int buffer)
{
    const cd_value *value = &c->harness->graph.values[program->buffers[buffer].value];
    cd_pair pair = whole_pair_of_buffer(c, program, buffer);
    for (int side = 0; side < CD_SIDES && value->domain == CD_ROI_MAP; side++)
        pair.on[side].batch = *cd_list_count(whole_pair_of_buffer(c, program, value->rois).on[CD_REFERENCE]);
    return pair;
}

static void note(const comparison *c, worst_tensor *worst, double deviation, const char *what, size_t node)
{
    if (!is_worse(deviation, worst))
        return;
    worst->deviation = deviation;
    snprintf(worst->name, sizeof worst->name, "%s of %s, node %zu", what,
             c->harness->graph.nodes[node].operation->name, node);
}

/* Of a gradient that is a sum, the device keeps only the whole. Its first part is added to in place, and a
 * backward pass may add its own part without storing it. */
static bool is_part_of_a_sum(const cd_program *program, size_t instruction, int buffer)
{
    bool follows_at_once = true;
    for (size_t later = instruction + 1; later < program->instruction_count; later++) {
        const cd_instruction *sum = &program->instructions[later];
        if (sum->action != CD_DO_ACCUMULATE)
            follows_at_once = false;
        else if (sum->out == buffer || (follows_at_once && sum->in[1] == buffer))
            return true;
    }
    return false;
}

static void compare_and_swap(comparison *c, const cd_program *program, size_t instruction, int buffer)
{
    const cd_graph *graph = &c->harness->graph;
    if (buffer == CD_NONE || graph->values[program->buffers[buffer].value].domain == CD_LIST)
        return;
    bool fused_away = !cd_buffer_is_used(&c->tested->buffers[buffer]);
    if (fused_away || is_part_of_a_sum(program, instruction, buffer))
        return;
    cd_pair pair = pair_of_buffer(c, program, buffer);
    double deviation = cd_pair_worst(c->harness, pair);
    cd_pair_copy_tested(c->harness, pair);
    const cd_instruction *done = &program->instructions[instruction];
    bool is_output = done->action == CD_DO_FORWARD;
    note(c, is_output ? &c->output : &c->gradient, deviation, is_output ? "output" : "input gradient",
         done->node);
}

static void compare_and_swap_rois(comparison *c, const cd_program *program, const cd_instruction *done)
{
    cd_pair list = pair_of_buffer(c, program, done->out);
    double deviation = cd_rois_worst(c->harness, list);
    note(c, &c->rois, deviation, "RoIs", done->node);
    if (deviation < INFINITY) /* or else the device's list may be unsafe to follow */
        cd_copy_tested_rois(c->harness, list);
}

static void after_instruction(void *user, const cd_program *program, size_t instruction)
{
    comparison *c = user;
    const cd_instruction *done = &program->instructions[instruction];
    if (instruction == 0) /* for the first layer's backward pass */
        cd_pair_copy_tested(c->harness, pair_of_buffer(c, program, 0));
    if (c->harness->graph.nodes[done->node].operation->kind == CD_SELECTION)
        compare_and_swap_rois(c, program, done);
    compare_and_swap(c, program, instruction, done->out);
    for (int i = 0; i < CD_MAX_INPUTS; i++)
        if (done->in_gradient[i] != done->out_gradient)
            compare_and_swap(c, program, instruction, done->in_gradient[i]);
}

static void report_forward_pass(const comparison *c)
{
    report(c->harness, &c->output);
    if (c->harness->graph.most_proposals)
        cd_harness_report(c->harness, c->rois.name, c->rois.deviation, CD_ROI_TOLERANCE);
}

static void follow_the_cpu(comparison *c)
{
    c->harness->engines[CD_REFERENCE].after_instruction = after_instruction;
    c->harness->engines[CD_REFERENCE].user = c;
}

/* ---- Weights ---- */

/* At the initial scores of 1%, the focal loss's gradients underflow float16 on a level without positives. */
static void raise_scores(cd_harness *harness)
{
    const cd_graph *graph = &harness->graph;
    for (const cd_level *level = graph->levels; level < graph->levels + graph->level_count; level++) {
        const cd_parameter *bias =
            &graph->parameters[graph->nodes[level->classifier].parameters[CD_CONV_BIAS]];
        for (size_t i = 0; i < bias->count; i++)
            harness->engines[CD_REFERENCE].weights.weights[bias->offset + i] = 0;
    }
}

/* As a training starts, but with the norms and biases a little off their ones and zeros, and with running
 * statistics of zero. */
static void start_weights(cd_harness *harness)
{
    const cd_graph *graph = &harness->graph;
    cd_draw_test_weights(harness);
    raise_scores(harness);
    for (size_t number = 0; number < graph->parameter_count; number++) {
        const cd_parameter *parameter = &graph->parameters[number];
        float *values = harness->engines[CD_REFERENCE].weights.weights + parameter->offset;
        if (parameter->group == CD_STATISTIC)
            memset(values, 0, parameter->count * sizeof *values);
        for (size_t i = 0; parameter->group == CD_UNDECAYED && i < parameter->count; i++)
            values[i] += (float)(0.1 * cp_random_normal(&harness->random));
    }
    cd_pair_copy_reference(harness, cd_pair_weights(harness, 0, cd_weight_floats(graph)));
}

/* One step has moved them from zero by the momentum, so this makes them about those of its batch. */
static void complete_statistics(cd_harness *harness)
{
    const cd_graph *graph = &harness->graph;
    const cd_weights *reference = &harness->engines[CD_REFERENCE].weights;
    for (size_t i = cd_trained_floats(graph); i < graph->group_ends[CD_STATISTIC]; i++)
        reference->weights[i] /= CD_NORM_MOMENTUM;
    size_t all = cd_weight_floats(graph);
    cd_pair_copy_reference(harness, cd_pair_weights(harness, 0, all));
    memcpy(reference->ema, reference->weights, all * sizeof(float));
    cd_pair_copy_reference(harness, cd_pair_of(reference->ema, harness->engines[CD_TESTED].weights.ema, all));
}

/* A norm that subtracts the batch's mean cancels the bias before it, whose gradient is then only rounding.
 * The step with frozen norms compares that bias. */
static bool is_cancelled_bias(const cd_graph *graph, int parameter)
{
    for (const cd_node *norm = graph->nodes; norm < graph->nodes + graph->node_count; norm++) {
        if (norm->operation != &cd_batch_norm_op || norm->frozen)
            continue;
        const cd_node *before = &graph->nodes[graph->values[norm->inputs[0]].maker];
        if (before->operation == &cd_conv_op && before->parameter_count > CD_CONV_BIAS &&
            before->parameters[CD_CONV_BIAS] == parameter)
            return true;
    }
    return false;
}

/* Each by itself, so that a small one's error is not lost beside the others. */
static void compare_parameter_gradients(cd_harness *harness, bool frozen_norms)
{
    const cd_graph *graph = &harness->graph;
    worst_tensor worst = {0};
    for (uint32_t entry = 0; entry < graph->names.count; entry++) {
        int number = graph->entries[entry].parameter;
        if (number == CD_NONE || !cd_is_trained(&graph->parameters[number]))
            continue;
        if (!frozen_norms && is_cancelled_bias(graph, number))
            continue;
        const cd_parameter *parameter = &graph->parameters[number];
        cd_pair pair =
            cd_pair_of(harness->engines[CD_REFERENCE].weights.gradients + parameter->offset,
                       harness->engines[CD_TESTED].weights.gradients + parameter->offset, parameter->count);
        double deviation = cd_pair_worst(harness, pair);
        if (!is_worse(deviation, &worst))
            continue;
        worst.deviation = deviation;
        snprintf(worst.name, sizeof worst.name, "gradient of %s", cp_name_text(&graph->names, entry));
    }
    report(harness, &worst);
}

/* ---- Passes. Each returns false if a device has failed. ---- */

static bool compare_step(cd_harness *harness, const cp_batch *batch, bool frozen_norms)
{
    static const int classes[CD_SYNTHETIC_LABELS] = {2, 0, 1};
    cd_engine *tested = &harness->engines[CD_TESTED];
    comparison c = {.harness = harness,
                    .tested = &tested->training,
                    .shape = cd_padded_shape(batch->size, batch->height, batch->width)};
    cd_loss_options options = {.class_of_label = classes,
                               .top_k = 13,
                               .loss_scale = tested->capacity.precision == CD_FLOAT16 ? 128 : 0,
                               .frozen_norms = frozen_norms};
    cd_set_guards(harness, c.tested);
    follow_the_cpu(&c);
    for (int side = CD_TESTED; side >= CD_REFERENCE && harness->failure.status == CP_OK; side--)
        cd_engine_start_step(&harness->engines[side], batch, &cd_synthetic_normalization, &options, NULL,
                             &harness->failure);
    cd_losses losses[CD_SIDES];
    if (!cd_harness_wait(harness, losses))
        return false;
    cd_check_guards(harness, c.tested, c.shape);
    report_forward_pass(&c);
    cd_harness_compare_losses(harness, losses, 1e-4); /* in every precision: both read the same numbers */
    report(harness, &c.gradient);
    compare_parameter_gradients(harness, frozen_norms);
    return true;
}

static cp_status drop_mask(void *context, int number, const cp_rle *mask, cp_error *error)
{
    (void)context, (void)number, (void)mask, (void)error;
    return CP_OK;
}

/* For the guards alone: the masks of an untrained model are too near their threshold to compare. */
static void make_masks(cd_harness *harness, const cp_batch *batch, const cd_scored_box *found, int count)
{
    cp_map to_image = {.x = {.scale = harness->graph.mask_stride},
                       .y = {.scale = harness->graph.mask_stride}};
    cd_mask_request request = {.frame = {.width = batch->width,
                                         .height = batch->height,
                                         .to_image = to_image,
                                         .to_cells = cp_map_inverse(to_image).x,
                                         .within = {0, 0, batch->width, batch->height}}};
    cd_mask_request requests[DETECTIONS];
    for (int i = 0; i < count; i++) {
        requests[i] = request;
        requests[i].detection = found[i];
    }
    cp_rle rle = {0};
    cd_mask_sink sink = {.take = drop_mask, .rle = &rle};
    cd_engine_masks(&harness->engines[CD_TESTED], requests, count, sink, &harness->failure);
    free(rle.lengths);
}

static void compare_prediction(cd_harness *harness, const cp_batch *batch)
{
    comparison c = {.harness = harness,
                    .tested = &harness->engines[CD_TESTED].predicting,
                    .shape = cd_padded_shape(batch->size, batch->height, batch->width)};
    cd_detect_options options = {.iou_threshold = 0.5F,
                                 .candidates = harness->engines[CD_TESTED].capacity.candidates,
                                 .max_detections = DETECTIONS,
                                 .width = batch->width,
                                 .height = batch->height};
    cd_scored_box found[CD_SIDES][DETECTIONS];
    int counts[CD_SIDES] = {0};
    cd_set_guards(harness, c.tested);
    follow_the_cpu(&c);
    for (int side = CD_TESTED; side >= CD_REFERENCE && harness->failure.status == CP_OK; side--)
        cd_engine_detect(&harness->engines[side], batch, &cd_synthetic_normalization, &options, found[side],
                         &counts[side], &harness->failure);
    if (cd_yields_masks(&harness->graph) && harness->failure.status == CP_OK)
        make_masks(harness, batch, found[CD_TESTED], counts[CD_TESTED]);
    if (!cd_harness_wait(harness, NULL))
        return;
    cd_check_guards(harness, c.tested, c.shape);
    report_forward_pass(&c);
    cd_harness_report(harness, "detections", abs(counts[CD_TESTED] - counts[CD_REFERENCE]), 0);
}

/* The later passes are smaller than was planned, so their gaps start within the buffers. */
static void compare_passes(cd_harness *harness, const cp_batch *usual_batch, const cp_batch *smaller_batch)
{
    start_weights(harness);
    if (!compare_step(harness, usual_batch, false))
        return;
    complete_statistics(harness);
    if (compare_step(harness, smaller_batch, true))
        compare_prediction(harness, smaller_batch);
}

static void test_model(cd_harness *harness, const cd_model *model)
{
    cd_synthetic_batch usual_batch = {0};
    cd_synthetic_batch smaller_batch = {0};
    cd_shape one_image = {.batch = 1, .height = usual.height, .width = usual.width};
    cd_capacity capacity = cd_synthetic_capacity(usual, one_image);
    capacity.guarded = true;
    if (cd_harness_build(harness, model) && cd_harness_open(harness, capacity, 0) &&
        cd_make_synthetic_batch(harness, usual, 20, &usual_batch) &&
        cd_make_synthetic_batch(harness, smaller, 6, &smaller_batch))
        compare_passes(harness, &usual_batch.view, &smaller_batch.view);
    cd_harness_end(harness);
    free(usual_batch.block);
    free(smaller_batch.block);
}

void cd_test_layer_by_layer(const cd_selftest *test, cd_precision precision)
{
    cd_test_each_family(test, precision, "each layer", test_model);
}
