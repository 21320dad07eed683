#include "model/graph/builder.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

cd_name cd_name_of(const char *format, ...)
{
    cd_name name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.text, sizeof name.text, format, arguments);
    va_end(arguments);
    return name;
}

cd_name cd_child(cd_name parent, const char *child)
{
    return cd_name_of("%s.%s", parent.text, child);
}

cd_value cd_value_of(const cd_builder *builder, int value)
{
    return cd_graph_failed(builder->graph) ? cd_feature_map(1, 1) : builder->graph->values[value];
}

cd_node cd_maker_of(const cd_builder *builder, int value)
{
    const cd_graph *graph = builder->graph;
    return cd_graph_failed(graph) ? (cd_node){0} : graph->nodes[graph->values[value].maker];
}

/* ---- Checks. Their errors give the reason alone. ---- */

static cp_status read_inputs(const cd_builder *builder, const cd_layer *layer, cd_value *in, cp_error *error)
{
    const cd_graph *graph = builder->graph;
    const cd_operation *operation = layer->operation;
    if (layer->input_count < operation->least_inputs || layer->input_count > operation->most_inputs)
        return cp_fail(error, CP_ERROR_ARGUMENT, "it takes %d to %d inputs, not %d", operation->least_inputs,
                       operation->most_inputs, layer->input_count);
    if (graph->node_count && builder->phase < graph->nodes[graph->node_count - 1].phase)
        return cp_fail(error, CP_ERROR_ARGUMENT, "it follows a layer of a later phase");
    for (int i = 0; i < layer->input_count; i++) {
        in[i] = graph->values[layer->inputs[i]];
        if (in[i].domain != CD_FEATURE_MAP && !operation->takes_rois)
            return cp_fail(error, CP_ERROR_ARGUMENT, "input %d is no feature map", i);
        bool from_training = in[i].maker != CD_NONE && graph->nodes[in[i].maker].phase == CD_TRAINING;
        if (from_training && builder->phase != CD_TRAINING)
            return cp_fail(error, CP_ERROR_ARGUMENT, "input %d is made only in training", i);
    }
    return CP_OK;
}

static cp_status check_shared(const cd_graph *graph, const int *shared, const cd_signature *signature,
                              cp_error *error)
{
    for (int i = 0; i < signature->parameter_count; i++) {
        const cd_parameter *wanted = &signature->parameters[i];
        if (memcmp(graph->parameters[shared[i]].shape, wanted->shape, sizeof wanted->shape) != 0)
            return cp_fail(error, CP_ERROR_ARGUMENT, "the %s that it shares has another shape", wanted->name);
    }
    return CP_OK;
}

static cp_status check_layer(const cd_builder *builder, const cd_layer *layer, cd_signature *signature,
                             cp_error *error)
{
    cd_value in[CD_MAX_INPUTS];
    CP_TRY(read_inputs(builder, layer, in, error));
    CP_TRY(layer->operation->infer(in, layer->input_count, layer->settings, signature, error));
    return layer->parameters ? check_shared(builder->graph, layer->parameters, signature, error) : CP_OK;
}

static bool infer(const cd_builder *builder, const cd_layer *layer, cd_signature *signature)
{
    cd_graph *graph = builder->graph;
    *signature = (cd_signature){0};
    if (!cd_graph_failed(graph) && check_layer(builder, layer, signature, &graph->failure) != CP_OK)
        cp_error_prefix(&graph->failure, "layer \"%s\" (%s)", layer->path.text, layer->operation->name);
    return !cd_graph_failed(graph);
}

/* ---- Adding ---- */

static void make_parameters(const cd_builder *builder, const cd_layer *layer, const cd_signature *signature,
                            int *numbers)
{
    for (int i = 0; i < signature->parameter_count; i++) {
        cd_parameter parameter = signature->parameters[i];
        parameter.role = builder->role;
        if (parameter.group == CD_DECAYED)
            parameter.normal = builder->filter_std;
        if (builder->frozen)
            parameter.group = CD_FROZEN;
        numbers[i] = cd_graph_add_parameter(builder->graph, parameter);
        cd_name name = layer->names ? layer->names[i] : cd_child(layer->path, parameter.name);
        cd_graph_add_entry(builder->graph, name.text, (cd_entry){.parameter = numbers[i]});
    }
}

void cd_add_parameters(const cd_builder *builder, const cd_layer *layer, int numbers[CD_MAX_PARAMETERS])
{
    cd_signature signature;
    memset(numbers, 0, CD_MAX_PARAMETERS * sizeof *numbers);
    if (infer(builder, layer, &signature))
        make_parameters(builder, layer, &signature, numbers);
}

static int add_output(cd_graph *graph, const cd_node *node, cd_value value)
{
    value.maker = (int)graph->node_count;
    value.needs_gradient = node->parameter_count && !node->frozen;
    for (int i = 0; i < node->input_count; i++)
        value.needs_gradient |= graph->values[node->inputs[i]].needs_gradient;
    value.needs_gradient &= value.domain != CD_LIST;
    if (value.domain == CD_ROI_MAP) {
        cd_value first = graph->values[node->inputs[0]];
        value.rois = first.domain == CD_LIST ? node->inputs[0] : first.rois;
    }
    return cd_graph_add_value(graph, value);
}

static void add_loss_names(cd_graph *graph, const char *const *names)
{
    for (; *names; names++) {
        if (graph->loss_count == CD_MAX_LOSSES) {
            cp_error_set(&graph->failure, CP_ERROR_ARGUMENT, "a model has at most %d losses", CD_MAX_LOSSES);
            return;
        }
        graph->loss_names[graph->loss_count++] = *names;
    }
}

static void record_results(cd_graph *graph, const cd_layer *layer, const cd_node *node,
                           const cd_signature *signature)
{
    switch (node->operation->kind) {
    case CD_LOSS:
        add_loss_names(graph, layer->loss_names ? layer->loss_names : node->operation->loss_names);
        graph->target_stride = CP_MAX(graph->target_stride, signature->mask_stride);
        break;
    case CD_DETECTION:
        graph->detections = node->output;
        graph->rotated = signature->rotated;
        break;
    case CD_MASK:
        graph->mask_runs = node->output;
        graph->mask_stride = signature->mask_stride;
        break;
    case CD_LAYER:
    case CD_SELECTION:
        break;
    }
}

int cd_add_layer(const cd_builder *builder, const cd_layer *layer)
{
    cd_graph *graph = builder->graph;
    const cd_operation *operation = layer->operation;
    cd_signature signature;
    if (!infer(builder, layer, &signature))
        return 0;
    cd_node node = {.operation = operation,
                    .phase = builder->phase,
                    .input_count = layer->input_count,
                    .parameter_count = signature.parameter_count,
                    .first_loss = graph->loss_count,
                    .kept_inputs = signature.kept_inputs,
                    .passed_inputs = signature.passed_inputs,
                    .keeps_output = signature.keeps_output};
    for (int i = 0; i < node.input_count; i++)
        node.inputs[i] = layer->inputs[i];
    if (layer->parameters)
        memcpy(node.parameters, layer->parameters, (size_t)node.parameter_count * sizeof(int));
    else
        make_parameters(builder, layer, &signature, node.parameters);
    if (cd_graph_failed(graph))
        return 0;

    node.frozen = node.parameter_count && graph->parameters[node.parameters[0]].group == CD_FROZEN;
    node.output = operation->kind == CD_LOSS ? CD_NONE : add_output(graph, &node, signature.output);
    node.settings = cp_alloc(operation->settings_bytes + 1, 1);
    if (node.settings && operation->settings_bytes)
        memcpy(node.settings, layer->settings, operation->settings_bytes);
    cd_graph_add_node(graph, &node);
    record_results(graph, layer, &node, &signature);
    return node.output;
}
