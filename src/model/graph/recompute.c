#include "model/graph/recompute.h"

#include "model/graph/tensor.h"

/* More would keep more at the cuts than they save between them. */
enum { SEGMENTS = 8 };

/* The floats that a node adds to those kept without replaying convolutions, for each pixel of the image. */
static double weight_of(const cd_graph *graph, const cd_node *node)
{
    cd_value value = graph->values[node->output];
    return cd_is_quick(node->op) ? 0 : (double)cd_blocks(value.channels) / (value.stride * value.stride);
}

void cd_choose_kept(const cd_graph *graph, cd_recompute level, bool *kept)
{
    const cd_node *end = graph->nodes + graph->node_count;
    double total = 0, filled = 0;
    kept[0] = true;
    for (const cd_node *node = graph->nodes; node < end; node++) {
        kept[node->output] =
            level == CD_RECOMPUTE_NONE || (level == CD_RECOMPUTE_SOME && !cd_is_quick(node->op));
        total += weight_of(graph, node);
    }
    if (level != CD_RECOMPUTE_ALL)
        return;
    /* Values are numbered as they are made, so one from before the segment's first crosses a cut. */
    int first = 0;
    for (const cd_node *node = graph->nodes; node < end; node++) {
        if (node->op == CD_OP_CONV && filled >= total / SEGMENTS) {
            first = node->output;
            filled = 0;
        }
        filled += weight_of(graph, node);
        for (int i = 0; i < node->input_count; i++)
            kept[node->inputs[i]] |= node->inputs[i] < first;
    }
}
