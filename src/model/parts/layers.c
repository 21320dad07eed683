#include "model/parts/layers.h"

#include "model/ops/max_pool.h"
#include "model/ops/operations.h"
#include "model/ops/upsample.h"

int cd_conv(const cd_builder *b, cd_name path, int input, cd_conv_settings settings, const int *shared)
{
    return cd_add_layer(b, &(cd_layer){.operation = &cd_conv_op,
                                       .settings = &settings,
                                       .path = path,
                                       .inputs = &input,
                                       .input_count = 1,
                                       .parameters = shared});
}

bool cd_find_parameters(const cd_builder *b, const cd_name *names, int count, int *numbers)
{
    for (int i = 0; i < count; i++) {
        uint32_t entry = cp_name_find(&b->graph->names, names[i].text);
        if (entry == CP_NO_NAME || cd_graph_failed(b->graph))
            return false;
        numbers[i] = b->graph->entries[entry].parameter;
    }
    return true;
}

int cd_shared_conv(const cd_builder *b, cd_name path, int input, cd_conv_settings settings)
{
    const cd_name names[] = {
        [CD_CONV_WEIGHT] = cd_child(path, "weight"), [CD_CONV_BIAS] = cd_child(path, "bias")};
    int shared[CP_COUNT(names)];
    bool exists = cd_find_parameters(b, names, CP_COUNT(names), shared);
    return cd_conv(b, path, input, settings, exists ? shared : NULL);
}

/* PyTorch's count of batches is no parameter, but its checkpoints must have it. */
static void add_batch_count(const cd_builder *b, cd_name path, int updates)
{
    cd_graph_add_entry(b->graph, cd_child(path, "num_batches_tracked").text,
                       (cd_entry){.parameter = CD_NONE, .batches_per_step = updates});
}

int cd_batch_norm(const cd_builder *b, cd_name path, int input, int residual, cd_norm_settings settings)
{
    int output = cd_add_layer(b, &(cd_layer){.operation = &cd_batch_norm_op,
                                             .settings = &settings,
                                             .path = path,
                                             .inputs = (int[]){input, residual},
                                             .input_count = residual == CD_NONE ? 1 : 2});
    add_batch_count(b, path, b->frozen ? 0 : settings.updates);
    return output;
}

int cd_conv_with_fixed_norm(const cd_builder *b, cd_name conv_path, cd_name norm_path, int input,
                            int residual, cd_conv_settings settings)
{
    const cd_name names[] = {[CD_CONV_WEIGHT] = cd_child(conv_path, "weight"),
                             [CD_CONV_BIAS] = cd_child(norm_path, "bias"),
                             [CD_CONV_NORM_WEIGHT] = cd_child(norm_path, "weight"),
                             [CD_CONV_MEAN] = cd_child(norm_path, "running_mean"),
                             [CD_CONV_VARIANCE] = cd_child(norm_path, "running_var")};
    settings.normalized = true;
    int output = cd_add_layer(b, &(cd_layer){.operation = &cd_conv_op,
                                             .settings = &settings,
                                             .path = conv_path,
                                             .inputs = (int[]){input, residual},
                                             .input_count = residual == CD_NONE ? 1 : 2,
                                             .names = names});
    add_batch_count(b, norm_path, 0);
    return output;
}

void cd_start_parameter_at(const cd_builder *b, int value, int parameter, float start)
{
    if (!cd_graph_failed(b->graph))
        b->graph->parameters[cd_maker_of(b, value).parameters[parameter]].start = start;
}

void cd_alias_layer(const cd_builder *b, int value, cd_name path)
{
    cd_node node = cd_maker_of(b, value);
    for (int i = 0; i < node.parameter_count; i++) {
        const char *name = b->graph->parameters[node.parameters[i]].name;
        cd_graph_add_entry(b->graph, cd_child(path, name).text, (cd_entry){.parameter = node.parameters[i]});
    }
    if (node.operation == &cd_batch_norm_op)
        add_batch_count(b, path, ((const cd_norm_settings *)node.settings)->updates);
}

int cd_conv_module(const cd_builder *b, cd_name path, int input, cd_conv_settings conv,
                   cd_activation activation)
{
    int x = cd_conv(b, cd_child(path, "conv"), input, conv, NULL);
    return cd_batch_norm(b, cd_child(path, "bn"), x, CD_NONE,
                         (cd_norm_settings){.activation = activation, .updates = 1});
}

int cd_projection(const cd_builder *b, cd_name path, int input, int channels, float bias)
{
    cd_conv_settings conv = {.channels = channels, .kernel = 1, .stride = 1, .biased = true};
    int output = cd_conv(b, path, input, conv, NULL);
    cd_start_parameter_at(b, output, CD_CONV_BIAS, bias);
    return output;
}

int cd_add_operation(const cd_builder *b, const cd_operation *operation, const void *settings,
                     const int *inputs, int count)
{
    return cd_add_layer(
        b, &(cd_layer){.operation = operation, .settings = settings, .inputs = inputs, .input_count = count});
}

int cd_add(const cd_builder *b, int first, int second)
{
    return cd_add_operation(b, &cd_add_op, NULL, (int[]){first, second}, 2);
}

int cd_concat(const cd_builder *b, const int *inputs, int count)
{
    return cd_add_operation(b, &cd_concat_op, NULL, inputs, count);
}

static int unary(const cd_builder *b, const cd_operation *operation, const void *settings, int input)
{
    return cd_add_operation(b, operation, settings, &input, 1);
}

int cd_max_pool(const cd_builder *b, int input, int kernel, int stride)
{
    return unary(b, &cd_max_pool_op, &(cd_max_pool_settings){.kernel = kernel, .stride = stride}, input);
}

int cd_upsample_nearest(const cd_builder *b, int input, int like)
{
    return unary(b, &cd_upsample_op, &(cd_upsample_settings){.stride = cd_value_of(b, like).stride}, input);
}

int cd_upsample_bilinear(const cd_builder *b, int input, int like)
{
    cd_upsample_settings settings = {.stride = cd_value_of(b, like).stride, .bilinear = true};
    return unary(b, &cd_upsample_op, &settings, input);
}

void cd_add_level(const cd_builder *b, int scores, int priors)
{
    cd_value value = cd_value_of(b, scores);
    b->graph->levels[b->graph->level_count++] =
        (cd_level){.stride = value.stride, .priors = priors, .classifier = value.maker};
}

void cd_add_in_phase(cd_builder *b, cd_phase phase, const cd_operation *operation, const void *settings,
                     const int *inputs, int count)
{
    b->phase = phase;
    cd_add_operation(b, operation, settings, inputs, count);
}
