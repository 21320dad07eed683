/* The weights that whole models are compared under. */
#include "model/ops/batch_norm.h"
#include "model/ops/conv.h"
#include "model/ops/mask_logits.h"
#include "model/ops/operations.h"
#include "model/selftest/harness.h"

static void draw_between(cd_harness *harness, int number, double least, double most)
{
    const cd_parameter *parameter = &harness->graph.parameters[number];
    float *values = harness->engines[CD_REFERENCE].weights.weights + parameter->offset;
    for (size_t i = 0; i < parameter->count; i++)
        values[i] = (float)cp_random_between(&harness->random, least, most);
}

/* A residual block's last norm starts at zero, which stops every gradient within the block. */
static void open_residual_block(cd_harness *harness, int norm_weight)
{
    if (harness->graph.parameters[norm_weight].start == 0)
        draw_between(harness, norm_weight, 0.3, 0.7);
}

static void vary_fixed_norm(cd_harness *harness, const cd_node *conv)
{
    open_residual_block(harness, conv->parameters[CD_CONV_NORM_WEIGHT]);
    draw_between(harness, conv->parameters[CD_CONV_MEAN], -0.3, 0.3);
    draw_between(harness, conv->parameters[CD_CONV_VARIANCE], 0.5, 2);
}

static void multiply(cd_harness *harness, int number, float factor)
{
    const cd_parameter *parameter = &harness->graph.parameters[number];
    float *values = harness->engines[CD_REFERENCE].weights.weights + parameter->offset;
    for (size_t i = 0; i < parameter->count; i++)
        values[i] *= factor;
}

/* The mask head's last ReLU is within an operation, so the two sides cannot share its output. Keeping each
 * channel far to one side of it stops a rounding from switching it on one device alone. The next weights make
 * up for the smaller filters, or the gradients would be too small for float16. */
static void avoid_hidden_kinks(cd_harness *harness, const cd_node *node)
{
    const cd_parameter *bias = &harness->graph.parameters[node->parameters[CD_UPSAMPLE_BIAS]];
    for (size_t i = 0; i < bias->count; i++)
        harness->engines[CD_REFERENCE].weights.weights[bias->offset + i] = i % 3 ? 16 : -16;
    multiply(harness, node->parameters[CD_UPSAMPLE_WEIGHT], 1.0F / 8);
    multiply(harness, node->parameters[CD_LOGITS_WEIGHT], 8);
}

void cd_draw_test_weights(cd_harness *harness)
{
    const cd_graph *graph = &harness->graph;
    float *weights = harness->engines[CD_REFERENCE].weights.weights;
    for (size_t i = 0; i < graph->parameter_count; i++)
        cd_graph_draw_parameter(graph, i, 1, weights + graph->parameters[i].offset);
    for (const cd_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->operation == &cd_batch_norm_op)
            open_residual_block(harness, node->parameters[CD_NORM_WEIGHT]);
        if (node->operation == &cd_conv_op && ((const cd_conv_settings *)node->settings)->normalized)
            vary_fixed_norm(harness, node);
        if (node->operation == &cd_mask_logits_op && node->phase == CD_TRAINING)
            avoid_hidden_kinks(harness, node);
    }
}

/* Its biases are multiples of 1/16, which every precision holds. */
static void make_constant(const cd_graph *graph, const cd_node *conv, float *weights)
{
    const cd_parameter *filters = &graph->parameters[conv->parameters[CD_CONV_WEIGHT]];
    const cd_parameter *bias = &graph->parameters[conv->parameters[CD_CONV_BIAS]];
    memset(weights + filters->offset, 0, filters->count * sizeof *weights);
    for (size_t i = 0; i < bias->count; i++)
        weights[bias->offset + i] = ((float)(i * 3 % 7) - 2) / 16;
}

void cd_pin_proposals(const cd_graph *graph, float *weights)
{
    for (const cd_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (int i = 0; node->operation == &cd_proposals_op && i < node->input_count; i++)
            make_constant(graph, &graph->nodes[graph->values[node->inputs[i]].maker], weights);
}
