#include "model/graph/graph.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/random.h"
#include "model/graph/tensor.h"

/* Returns whether the graph is still sound. */
static bool check_memory(cd_graph *graph, bool allocated)
{
    if (!allocated && !cd_graph_failed(graph))
        (void)cp_fail_memory(&graph->failure, "the model");
    return !cd_graph_failed(graph);
}

int cd_graph_add_value(cd_graph *graph, cd_value value)
{
    if (!check_memory(graph, CP_GROW(graph->values, graph->value_capacity, graph->value_count + 1)))
        return 0;
    graph->values[graph->value_count] = value;
    return (int)graph->value_count++;
}

int cd_graph_add_parameter(cd_graph *graph, cd_parameter parameter)
{
    size_t wanted = graph->parameter_count + 1;
    if (!check_memory(graph, CP_GROW(graph->parameters, graph->parameter_capacity, wanted)))
        return 0;
    parameter.count = 1;
    for (int i = 0; i < parameter.rank; i++)
        parameter.count *= (size_t)parameter.shape[i];
    graph->parameters[graph->parameter_count] = parameter;
    return (int)graph->parameter_count++;
}

void cd_graph_add_node(cd_graph *graph, const cd_node *node)
{
    bool grown = CP_GROW(graph->nodes, graph->node_capacity, graph->node_count + 1);
    if (check_memory(graph, grown && node->settings))
        graph->nodes[graph->node_count++] = *node;
    else
        free(node->settings);
}

void cd_graph_add_entry(cd_graph *graph, const char *name, cd_entry entry)
{
    uint32_t number = cp_name_add(&graph->names, name);
    bool grown = number != CP_NO_NAME && CP_GROW(graph->entries, graph->entry_capacity, graph->names.count);
    if (check_memory(graph, grown))
        graph->entries[number] = entry;
}

cp_status cd_graph_finish(cd_graph *graph, cp_error *error)
{
    if (cd_graph_failed(graph))
        return cp_fail(error, graph->failure.status, "%s", graph->failure.message);
    size_t offset = 0;
    for (cd_group group = 0; group < CD_GROUPS; group++) {
        for (size_t i = 0; i < graph->parameter_count; i++) {
            cd_parameter *parameter = &graph->parameters[i];
            if (parameter->group != group)
                continue;
            parameter->offset = offset;
            offset += cp_size_align(parameter->count, CD_BLOCK); /* kernels read whole blocks */
        }
        graph->group_ends[group] = offset;
    }
    return CP_OK;
}

void cd_graph_free(cd_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++)
        free(graph->nodes[i].settings);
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
