#include "model/graph/graph.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"

int cd_graph_add_value(cd_graph *graph, int channels, int stride)
{
    graph->failed |= !CP_GROW(graph->values, graph->value_capacity, graph->value_count + 1);
    if (graph->failed)
        return 0;
    graph->values[graph->value_count] = (cd_value){channels, stride};
    return (int)graph->value_count++;
}

int cd_graph_add_parameter(cd_graph *graph, cd_parameter parameter)
{
    graph->failed |= !CP_GROW(graph->parameters, graph->parameter_capacity, graph->parameter_count + 1);
    if (graph->failed)
        return 0;
    parameter.count = 1;
    for (int i = 0; i < parameter.rank; i++)
        parameter.count *= (size_t)parameter.shape[i];
    graph->parameters[graph->parameter_count] = parameter;
    return (int)graph->parameter_count++;
}

void cd_graph_add_entry(cd_graph *graph, const char *name, cd_entry entry)
{
    uint32_t number = cp_name_add(&graph->names, name);
    graph->failed |=
        number == CP_NO_NAME || !CP_GROW(graph->entries, graph->entry_capacity, graph->names.count);
    if (!graph->failed)
        graph->entries[number] = entry;
}

int cd_graph_add_node(cd_graph *graph, cd_node node, int channels, int stride)
{
    node.output = cd_graph_add_value(graph, channels, stride);
    graph->failed |= !CP_GROW(graph->nodes, graph->node_capacity, graph->node_count + 1);
    if (!graph->failed)
        graph->nodes[graph->node_count++] = node;
    return node.output;
}

cp_status cd_graph_finish(cd_graph *graph, cp_error *error)
{
    size_t offset = 0;
    for (cd_group group = 0; group < CD_GROUPS; group++) {
        for (size_t i = 0; i < graph->parameter_count; i++) {
            if (graph->parameters[i].group != group)
                continue;
            graph->parameters[i].offset = offset;
            offset +=
                cp_size_align(graph->parameters[i].count, 8); /* kernels read whole blocks of channels */
        }
        graph->group_ends[group] = offset;
    }
    return graph->failed ? cp_fail_memory(error, "the model") : CP_OK;
}

void cd_graph_free(cd_graph *graph)
{
    free(graph->values);
    free(graph->nodes);
    free(graph->parameters);
    free(graph->entries);
    cp_name_table_free(&graph->names);
}

void cd_graph_draw_parameter(const cd_graph *graph, size_t number, uint64_t seed, float *values)
{
    const cd_parameter *parameter = &graph->parameters[number];
    cp_random random = cp_random_fork((cp_random){~seed}, number);
    for (size_t i = 0; i < parameter->count; i++) {
        double noise = parameter->normal > 0 ? parameter->normal * cp_random_normal(&random)
                                             : parameter->uniform * cp_random_between(&random, -1, 1);
        values[i] = parameter->start + (float)noise;
    }
}
