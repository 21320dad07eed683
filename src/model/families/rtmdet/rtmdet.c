#include "model/families/rtmdet/rtmdet.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "model/ops/rtmdet_head.h"

#define PREFIX "rtmdet-ins-"

const cd_model cd_models[] = {
    {PREFIX "nano", 0.167, 0.25},
    {PREFIX "tiny", 0.167, 0.375},
    {PREFIX "s", 0.33, 0.5},
    {PREFIX "m", 0.67, 0.75},
    {PREFIX "l", 1, 1},
    {PREFIX "x", 1.33, 1.25},
    {0},
};

cp_status cd_find_model(const char *name, const cd_model **model, cp_error *error)
{
    for (*model = cd_models; (*model)->name; ++*model)
        if (strcmp(name, (*model)->name) == 0 || strcmp(name, (*model)->name + strlen(PREFIX)) == 0)
            return CP_OK;
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "unknown model \"%s\"; use " PREFIX "nano, -tiny, -s, -m, -l or -x", name);
}

static int widen(const cd_model *model, int channels)
{
    return (int)(channels * model->width);
}

const cd_model *cd_model_of_width(int64_t channels)
{
    for (const cd_model *model = cd_models; model->name; model++)
        if (widen(model, 64) == channels)
            return model;
    return NULL;
}

/* ---- Layers ---- */

typedef struct {
    cd_graph *graph;
    const cd_model *model;
    bool in_head; /* whose weights start small and normal */
} builder;

typedef struct {
    char text[100];
} name;

static name named(const char *format, ...) CP_PRINTF(1);
static name named(const char *format, ...)
{
    name made;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

static name below(name parent, const char *child)
{
    return named("%s.%s", parent.text, child);
}

static cd_value value_of(const builder *b, int value)
{
    return b->graph->failed ? (cd_value){1, 1} : b->graph->values[value];
}

static cd_node node_on(cd_op op, int input)
{
    return (cd_node){
        op, {input}, 1, .weight = CD_NONE, .bias = CD_NONE, .mean = CD_NONE, .variance = CD_NONE};
}

static int add_parameter(const builder *b, name path, cd_parameter parameter)
{
    int number = cd_graph_add_parameter(b->graph, parameter);
    cd_graph_add_entry(b->graph, path.text, (cd_entry){number, 0});
    return number;
}

static int add_vector(const builder *b, name path, cd_group group, int length, float start)
{
    return add_parameter(b, path, (cd_parameter){group, 1, {length}, .start = start});
}

static int add_filters(const builder *b, name path, int outputs, int inputs, int kernel)
{
    cd_parameter filters = {CD_DECAYED,
                            4,
                            {outputs, inputs, kernel, kernel},
                            .normal = b->in_head ? 0.01F : 0,
                            .uniform = 1 / sqrtf((float)(inputs * kernel * kernel))};
    return add_parameter(b, path, filters);
}

static int conv_with(const builder *b, int input, int channels, int kernel, int stride, int weight, int bias)
{
    cd_node node = node_on(CD_OP_CONV, input);
    node.kernel = kernel;
    node.stride = stride;
    node.weight = weight;
    node.bias = bias;
    node.depthwise = !b->graph->failed && b->graph->parameters[weight].shape[1] == 1;
    return cd_graph_add_node(b->graph, node, channels, value_of(b, input).stride * stride);
}

/* `residual` may be CD_NONE. With a `twin`, the same norm goes by that name too, and runs twice. */
static int norm(const builder *b, name path, const name *twin, int input, int residual)
{
    static const char *const parts[] = {"bn.weight", "bn.bias", "bn.running_mean", "bn.running_var",
                                        "bn.num_batches_tracked"};
    cd_value in = value_of(b, input);
    cd_node node = node_on(CD_OP_NORM, input);
    node.inputs[1] = residual;
    node.input_count += residual != CD_NONE;
    node.repeats = twin ? 2 : 1;
    node.weight = add_vector(b, below(path, parts[0]), CD_UNDECAYED, in.channels, 1);
    node.bias = add_vector(b, below(path, parts[1]), CD_UNDECAYED, in.channels, 0);
    node.mean = add_vector(b, below(path, parts[2]), CD_STATISTIC, in.channels, 0);
    node.variance = add_vector(b, below(path, parts[3]), CD_STATISTIC, in.channels, 1);
    const int parameters[] = {node.weight, node.bias, node.mean, node.variance, CD_NONE};
    cd_graph_add_entry(b->graph, below(path, parts[4]).text, (cd_entry){CD_NONE, node.repeats});
    for (size_t i = 0; twin && i < CP_COUNT(parts); i++)
        cd_graph_add_entry(b->graph, below(*twin, parts[i]).text, (cd_entry){parameters[i], node.repeats});
    return cd_graph_add_node(b->graph, node, in.channels, in.stride);
}

static int bare_conv(const builder *b, name path, int input, int channels, int kernel, int stride)
{
    int weight = add_filters(b, below(path, "conv.weight"), channels, value_of(b, input).channels, kernel);
    return conv_with(b, input, channels, kernel, stride, weight, CD_NONE);
}

static int conv_module(const builder *b, name path, int input, int channels, int kernel, int stride)
{
    return norm(b, path, NULL, bare_conv(b, path, input, channels, kernel, stride), CD_NONE);
}

/* A 1x1 convolution with a bias, and nothing after it. */
static int projection(const builder *b, name path, int input, int channels, float bias)
{
    int weight = add_filters(b, below(path, "weight"), channels, value_of(b, input).channels, 1);
    return conv_with(b, input, channels, 1, 1, weight,
                     add_vector(b, below(path, "bias"), CD_UNDECAYED, channels, bias));
}

static int concat(const builder *b, const int *inputs, int count)
{
    cd_node node = node_on(CD_OP_CONCAT, inputs[0]);
    int channels = 0;
    for (node.input_count = 0; node.input_count < count; node.input_count++) {
        node.inputs[node.input_count] = inputs[node.input_count];
        channels += value_of(b, inputs[node.input_count]).channels;
    }
    return cd_graph_add_node(b->graph, node, channels, value_of(b, inputs[0]).stride);
}

static int upsample(const builder *b, cd_op op, int input, int to_stride)
{
    return cd_graph_add_node(b->graph, node_on(op, input), value_of(b, input).channels, to_stride);
}

static int attention(const builder *b, name path, int input)
{
    cd_value in = value_of(b, input);
    cd_node node = node_on(CD_OP_ATTENTION, input);
    node.weight = add_filters(b, below(path, "fc.weight"), in.channels, in.channels, 1);
    node.bias = add_vector(b, below(path, "fc.bias"), CD_UNDECAYED, in.channels, 0);
    return cd_graph_add_node(b->graph, node, in.channels, in.stride);
}

/* ---- Blocks ---- */

static int cspnext_block(const builder *b, name path, int input, bool identity)
{
    int channels = value_of(b, input).channels;
    name depthwise = below(path, "conv2.depthwise_conv"), pointwise = below(path, "conv2.pointwise_conv");
    int x = conv_module(b, below(path, "conv1"), input, channels, 3, 1);
    x = conv_with(b, x, channels, 5, 1, add_filters(b, below(depthwise, "conv.weight"), channels, 1, 5),
                  CD_NONE);
    x = bare_conv(b, pointwise, norm(b, depthwise, NULL, x, CD_NONE), channels, 1, 1);
    return norm(b, pointwise, NULL, x, identity ? input : CD_NONE);
}

static int csp_layer(const builder *b, name path, int input, int channels, int blocks, bool identity,
                     bool attends)
{
    int x = conv_module(b, below(path, "main_conv"), input, channels / 2, 1, 1);
    for (int i = 0; i < CP_MAX(lround(blocks * b->model->depth), 1); i++)
        x = cspnext_block(b, named("%s.blocks.%d", path.text, i), x, identity);
    int shortcut = conv_module(b, below(path, "short_conv"), input, channels / 2, 1, 1);
    x = concat(b, (int[]){x, shortcut}, 2);
    if (attends)
        x = attention(b, below(path, "attention"), x);
    return conv_module(b, below(path, "final_conv"), x, channels, 1, 1);
}

static int pyramid_pooling(const builder *b, name path, int input)
{
    cd_value in = value_of(b, input);
    int pooled[4] = {conv_module(b, below(path, "conv1"), input, in.channels / 2, 1, 1)};
    for (int i = 1; i < 4; i++) {
        cd_node node = node_on(CD_OP_MAX_POOL, pooled[0]);
        node.kernel = 4 * i + 1;
        pooled[i] = cd_graph_add_node(b->graph, node, in.channels / 2, in.stride);
    }
    return conv_module(b, below(path, "conv2"), concat(b, pooled, 4), in.channels, 1, 1);
}

/* `details` is the stage before the first level. */
static void backbone(const builder *b, int image, int *details, int levels[CD_LEVELS])
{
    static const int blocks[] = {3, 6, 6, 3};
    int x = conv_module(b, named("backbone.stem.0"), image, widen(b->model, 32), 3, 2);
    x = conv_module(b, named("backbone.stem.1"), x, widen(b->model, 32), 3, 1);
    x = conv_module(b, named("backbone.stem.2"), x, widen(b->model, 64), 3, 1);
    for (int stage = 1; stage <= 4; stage++) {
        int channels = widen(b->model, 64 << stage);
        bool last = stage == 4;
        x = conv_module(b, named("backbone.stage%d.0", stage), x, channels, 3, 2);
        if (last)
            x = pyramid_pooling(b, named("backbone.stage4.1"), x);
        x = csp_layer(b, named("backbone.stage%d.%d", stage, 1 + last), x, channels, blocks[stage - 1], !last,
                      true);
        *(stage > 1 ? &levels[stage - 2] : details) = x;
    }
}

static void neck(const builder *b, int levels[CD_LEVELS])
{
    for (int i = 0, level = CD_LEVELS - 1; level > 0; i++, level--) {
        cd_value finer = value_of(b, levels[level - 1]);
        levels[level] =
            conv_module(b, named("neck.reduce_layers.%d", i), levels[level], finer.channels, 1, 1);
        int both =
            concat(b, (int[]){upsample(b, CD_OP_NEAREST, levels[level], finer.stride), levels[level - 1]}, 2);
        levels[level - 1] =
            csp_layer(b, named("neck.top_down_blocks.%d", i), both, finer.channels, 3, false, false);
    }
    for (int i = 0; i < CD_LEVELS - 1; i++) {
        int channels = value_of(b, levels[i]).channels;
        int down = conv_module(b, named("neck.downsamples.%d", i), levels[i], channels, 3, 2);
        levels[i + 1] = csp_layer(b, named("neck.bottom_up_blocks.%d", i),
                                  concat(b, (int[]){down, levels[i + 1]}, 2), 2 * channels, 3, false, false);
    }
    for (int i = 0; i < CD_LEVELS; i++)
        levels[i] = conv_module(b, named("neck.out_convs.%d", i), levels[i], widen(b->model, 256), 3, 1);
}

static int mask_features(const builder *b, const int levels[CD_LEVELS])
{
    cd_value finest = value_of(b, levels[0]);
    int all[CD_LEVELS] = {levels[0]};
    for (int i = 1; i < CD_LEVELS; i++)
        all[i] = upsample(b, CD_OP_BILINEAR, levels[i], finest.stride);
    int x = projection(b, named("bbox_head.mask_head.fusion_conv"), concat(b, all, CD_LEVELS),
                       finest.channels, 0);
    for (int i = 0; i < 4; i++)
        x = conv_module(b, named("bbox_head.mask_head.stacked_convs.%d", i), x, finest.channels, 3, 1);
    return projection(b, named("bbox_head.mask_head.projection"), x, CD_PROTOTYPES, 0);
}

/* Ours: the stock mask features, enlarged and sharpened by what the backbone saw at that stride. */
static int refine(const builder *b, int features, int details)
{
    int upsampled = upsample(b, CD_OP_BILINEAR, features, value_of(b, details).stride);
    int x = conv_module(b, named(CD_FINE_HEAD "conv"), concat(b, (int[]){upsampled, details}, 2), 32, 3, 1);
    return projection(b, named(CD_FINE_HEAD "projection"), x, CD_PROTOTYPES, 0);
}

/* In MMDetection the box tower is the class tower under a second name, and its filters serve all levels. */
static void head(const builder *b, const int levels[CD_LEVELS], int classes, cd_outputs *outputs)
{
    enum { TOWER = 2 };
    int channels = value_of(b, levels[0]).channels, shared[TOWER];
    outputs->mask_features = mask_features(b, levels);
    for (int i = 0; i < TOWER; i++)
        shared[i] = add_filters(b, named("bbox_head.cls_convs.0.%d.conv.weight", i), channels, channels, 3);
    for (int level = 0; level < CD_LEVELS; level++) {
        int x = levels[level], k = levels[level];
        for (int i = 0; i < TOWER; i++) {
            name path = named("bbox_head.cls_convs.%d.%d", level, i),
                 twin = named("bbox_head.reg_convs.%d.%d", level, i);
            cd_graph_add_entry(b->graph, below(path, "conv.weight").text, (cd_entry){shared[i], 0});
            cd_graph_add_entry(b->graph, below(twin, "conv.weight").text, (cd_entry){shared[i], 0});
            x = norm(b, path, &twin, conv_with(b, x, channels, 3, 1, shared[i], CD_NONE), CD_NONE);
            k = conv_module(b, named("bbox_head.kernel_convs.%d.%d", level, i), k, channels, 3, 1);
        }
        outputs->scores[level] =
            projection(b, named("bbox_head.rtm_cls.%d", level), x, classes, -logf(99)); /* 1% */
        outputs->boxes[level] = projection(b, named("bbox_head.rtm_reg.%d", level), x, 4, 1);
        outputs->kernels[level] =
            projection(b, named("bbox_head.rtm_kernel.%d", level), k, CD_KERNEL_FLOATS, 0);
    }
}

cp_status cd_build_rtmdet(cd_graph *graph, const cd_model *model, int classes, cp_error *error)
{
    builder b = {graph, model, false};
    int details, levels[CD_LEVELS];
    graph->deep = model->depth >= 1;
    backbone(&b, cd_graph_add_value(graph, 3, 1), &details, levels);
    neck(&b, levels);
    b.in_head = true;
    head(&b, levels, classes, &graph->outputs);
    if (graph->fine_masks)
        graph->outputs.mask_features = refine(&b, graph->outputs.mask_features, details);
    return cd_graph_finish(graph, error);
}

const char *cd_without_backbone(const char *tensor)
{
    const char prefix[] = "backbone.";
    return strncmp(tensor, prefix, strlen(prefix)) == 0 ? tensor + strlen(prefix) : tensor;
}
