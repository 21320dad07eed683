/* cd_write_graph: the prediction graph of a file of weights, as JSON. docs/onnx.md describes it. */
#include "model/config/test_pipeline.h"
#include "model/ops/operations.h"
#include "model/predict/saved_model.h"
#include "transforms/pipeline.h"

/* It rises when a member goes or changes its meaning. */
enum { GRAPH_VERSION = 1 };

/* ---- The network ---- */

static void put_operations(cp_buffer *out)
{
    cp_put_open(out, "operations", '[');
    for (const cd_operation *const *operation = cd_operations; *operation; operation++)
        if ((*operation)->kind != CD_LOSS && !(*operation)->trains_only)
            cp_put_string(out, NULL, (*operation)->name);
    cp_put_close(out, ']');
}

/* A parameter with several names is read from the last. A file may leave the backbone's prefix out. */
static const char *tensor_name(const cd_saved_model *model, int parameter)
{
    const cd_graph *graph = &model->graph;
    uint32_t number = (uint32_t)graph->names.count - 1;
    while (graph->entries[number].parameter != parameter)
        number--;
    const char *name = cp_name_text(&graph->names, number);
    cp_tensor_info found;
    if (!cp_safetensors_find(&model->file, name, &found) &&
        cp_safetensors_find(&model->file, cd_without_backbone(name), &found))
        return cd_without_backbone(name);
    return name;
}

static void put_parameter(cp_buffer *out, const cd_saved_model *model, int number)
{
    const cd_parameter *parameter = &model->graph.parameters[number];
    cp_put_open(out, parameter->name, '{');
    cp_put_string(out, "tensor", tensor_name(model, number));
    cp_put_open(out, "shape", '[');
    for (int i = 0; i < parameter->rank; i++)
        cp_put_int(out, NULL, parameter->shape[i]);
    cp_put_close(out, ']');
    cp_put_close(out, '}');
}

static void put_node(cp_buffer *out, const cd_saved_model *model, const cd_node *node)
{
    cp_put_open(out, NULL, '{');
    cp_put_string(out, "operation", node->operation->name);
    cp_put_open(out, "inputs", '[');
    for (int i = 0; i < node->input_count; i++)
        cp_put_int(out, NULL, node->inputs[i]);
    cp_put_close(out, ']');
    cp_put_int(out, "output", node->output);
    cp_put_open(out, "settings", '{');
    if (node->operation->put_settings)
        node->operation->put_settings(out, node->settings);
    cp_put_close(out, '}');
    cp_put_open(out, "parameters", '{');
    for (int i = 0; i < node->parameter_count; i++)
        put_parameter(out, model, node->parameters[i]);
    cp_put_close(out, '}');
    cp_put_close(out, '}');
}

static void put_network(cp_buffer *out, const cd_saved_model *model)
{
    const cd_graph *graph = &model->graph;
    cp_put_open(out, "strides", '[');
    for (size_t i = 0; i < graph->value_count; i++)
        cp_put_int(out, NULL, graph->values[i].stride);
    cp_put_close(out, ']');
    cp_put_open(out, "nodes", '[');
    for (const cd_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (cd_node_runs(node, false))
            put_node(out, model, node);
    cp_put_close(out, ']');
    cp_put_int(out, "detections", graph->detections);
    if (cd_predicts_masks(graph, &model->metadata))
        cp_put_int(out, "masks", graph->mask_runs);
    cp_put_int(out, "size_divisor", CD_SIZE_DIVISOR);
}

/* ---- What comes before and after it ---- */

static void put_argument(cp_buffer *out, const cp_arg *arg, const cp_value *value)
{
    if (arg->kind == CP_ARG_CHOICE) {
        cp_put_string(out, arg->name, arg->choices[(int)value->numbers[0]]);
        return;
    }
    cp_put_open(out, arg->name, '[');
    for (int i = 0; i < value->count; i++)
        cp_put_double(out, NULL, value->numbers[i]);
    cp_put_close(out, ']');
}

/* As it was parsed, so that an exporter need know no defaults, old spellings or nesting. */
static void put_pipeline(cp_buffer *out, const cp_pipeline *pipeline)
{
    cp_put_open(out, "pipeline", '[');
    for (size_t i = 0; i < pipeline->step_count; i++) {
        const cp_step *step = &pipeline->steps[i];
        cp_put_open(out, NULL, '{');
        cp_put_string(out, "type", step->op->name);
        for (int arg = 0; step->op->args && step->op->args[arg].name; arg++)
            if (cp_arg_given(step, arg))
                put_argument(out, &step->op->args[arg], &step->values[arg]);
        cp_put_close(out, '}');
    }
    cp_put_close(out, ']');
}

static void put_classes(cp_buffer *out, const cd_metadata *metadata)
{
    cp_put_open(out, "classes", '[');
    for (int i = 0; i < metadata->class_count; i++) {
        cp_put_open(out, NULL, '{');
        cp_put_string(out, "name", metadata->classes[i].name);
        cp_put_raw(out, "id", metadata->classes[i].id);
        cp_put_close(out, '}');
    }
    cp_put_close(out, ']');
}

static void put_normalization(cp_buffer *out, const cd_metadata *metadata)
{
    cp_put_open(out, "normalization", '[');
    for (int c = 0; c < 3; c++) {
        cp_put_open(out, NULL, '{');
        cp_put_int(out, "channel", metadata->order == CP_RGB ? c : 2 - c);
        cp_put_float(out, "mean", metadata->normalization.mean[c]);
        cp_put_float(out, "std", metadata->normalization.std[c]);
        cp_put_close(out, '}');
    }
    cp_put_close(out, ']');
}

static void put_metadata(cp_buffer *out, const cd_metadata *metadata)
{
    cp_put_string(out, "model", metadata->model->name);
    put_classes(out, metadata);
    put_normalization(out, metadata);
    if (metadata->operating_threshold > 0)
        cp_put_double(out, "operating_threshold", metadata->operating_threshold);
    if (cp_chosen_channels(&metadata->pixels))
        cp_put_string(out, "channels", cp_chosen_channels(&metadata->pixels));
    if (cp_chosen_intensity(&metadata->pixels))
        cp_put_string(out, "intensity", cp_chosen_intensity(&metadata->pixels));
}

static void put_test(cp_buffer *out, const cd_test_settings *settings)
{
    cp_buffer test = {0};
    cd_put_test_settings(&test, settings);
    cp_put_raw(out, "test", cp_buffer_string(&test));
    out->failed |= test.failed;
    cp_buffer_free(&test);
}

/* ---- The file ---- */

static cp_status put_model(cp_buffer *out, cd_saved_model *model, cp_error *error)
{
    /* A cap that states no area is for each tile, so even weights that ask for no tiles need the usual one.
     */
    model->metadata.test.tile_size = CP_MAX(model->metadata.test.tile_size, 0);
    cd_predictor predictor;
    CP_TRY(cd_configure_predictor(model, NULL, &predictor, error));
    cp_pipeline *pipeline;
    CP_TRY(cd_read_test_pipeline(model->metadata.test_pipeline, model->options.weights, &pipeline, error));
    cp_put_open(out, NULL, '{');
    cp_put_int(out, "version", GRAPH_VERSION);
    put_operations(out);
    put_metadata(out, &model->metadata);
    put_test(out, &predictor.test);
    put_pipeline(out, pipeline);
    put_network(out, model);
    cp_put_close(out, '}');
    cp_pipeline_free(pipeline);
    return CP_OK;
}

cp_status cd_write_graph(const char *weights, const char *path, cp_error *error)
{
    if (!weights || !path)
        return cp_fail(error, CP_ERROR_ARGUMENT, "writing a graph needs weights and a path");
    CP_TRY(cp_protect_input(path, weights, error));
    cd_predict_options options = {.struct_size = sizeof options, .weights = weights, .device = "cpu"};
    cd_saved_model model = {0};
    cp_buffer text = {0};
    cp_status status = cd_saved_model_open(&model, &options, error);
    if (status == CP_OK)
        status = put_model(&text, &model, error);
    if (status == CP_OK)
        status = cp_write_file(path, &text, error);
    cp_buffer_free(&text);
    cd_saved_model_close(&model);
    return status;
}
