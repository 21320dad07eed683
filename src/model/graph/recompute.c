#include "model/graph/recompute.h"

#include "model/graph/operation.h"

/* With more segments, the maps kept at the cuts would outweigh the memory saved between them. */
enum { SEGMENTS = 8 };

/* A head on RoIs has its backward pass straight after its loss, so its maps are gone soon anyway. */
static bool is_recomputable(const cd_graph *graph, const cd_node *node)
{
    return node->operation->kind == CD_LAYER && cd_node_runs(node, true) &&
           graph->values[node->output].domain == CD_FEATURE_MAP;
}

/* The size of a costly node's output, in blocks for each pixel of the image. */
static double costly_size(const cd_graph *graph, const cd_node *node)
{
    if (!is_recomputable(graph, node) || !node->operation->costly)
        return 0;
    cd_value value = graph->values[node->output];
    return (double)cd_blocks(value.channels) / (value.stride * value.stride);
}

/* Cuts the network into segments of about equal size, and keeps what one takes from those before it. */
static void keep_across_cuts(const cd_graph *graph, bool *kept)
{
    const cd_node *end = graph->nodes + graph->node_count;
    double total = 0;
    for (const cd_node *node = graph->nodes; node < end; node++)
        total += costly_size(graph, node);

    double filled = 0;
    int first_in_segment = 0; /* values are numbered as they are made */
    for (const cd_node *node = graph->nodes; node < end; node++) {
        if (!is_recomputable(graph, node))
            continue;
        if (node->operation->costly && filled >= total / SEGMENTS) {
            first_in_segment = node->output;
            filled = 0;
        }
        filled += costly_size(graph, node);
        for (int i = 0; i < node->input_count; i++)
            kept[node->inputs[i]] |= node->inputs[i] < first_in_segment;
    }
}

void cd_choose_kept(const cd_graph *graph, cd_recompute level, bool *kept)
{
    for (size_t value = 0; value < graph->value_count; value++) {
        int maker = graph->values[value].maker;
        if (level == CD_RECOMPUTE_NONE || maker == CD_NONE || !is_recomputable(graph, &graph->nodes[maker]))
            kept[value] = true;
        else
            kept[value] = level == CD_RECOMPUTE_SOME && cd_is_costly(&graph->nodes[maker]);
    }
    if (level == CD_RECOMPUTE_ALL)
        keep_across_cuts(graph, kept);
}
