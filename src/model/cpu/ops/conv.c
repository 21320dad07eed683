/* Convolutions, through oneDNN unless Winograd's method suits; the filters' gradient is always ours. Weights
 * stay in PyTorch's layout, and are packed into the workspace for each use. Primitives are made again when
 * the shape or the threads change, from oneDNN's own bounded cache. */
#include <dnnl_debug.h>
#include <stdlib.h>
#include <string.h>

#include "model/cpu/kernels.h"
#include "model/cpu/onednn.h"

enum { INPUT, FILTERS, OUTPUT, BIAS, SCRATCH, ROLES };

/* Each role's argument in each pass; 0 for none. */
static const int arguments[CD_PASSES][ROLES] = {
    {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_BIAS, DNNL_ARG_SCRATCHPAD},
    {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST, 0, DNNL_ARG_SCRATCHPAD},
};

typedef struct {
    dnnl_primitive_t primitive;
    dnnl_memory_t memories[ROLES];
} bound_pass;

struct cd_convolutions {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    cd_shape shape;
    bool training;
    int threads; /* that the primitives were made for */
    size_t node_count;
    bound_pass passes[][CD_PASSES];
};

static cd_conv_shape shape_of(const cd_graph *graph, const cd_node *node, cd_shape shape)
{
    cd_value in = graph->values[node->inputs[0]], out = graph->values[node->output];
    return (cd_conv_shape){shape.batch,
                           cd_blocks(in.channels) * CD_BLOCK,
                           cd_blocks(out.channels) * CD_BLOCK,
                           shape.height / in.stride,
                           shape.width / in.stride,
                           node->kernel,
                           node->stride,
                           node->depthwise,
                           node->bias != CD_NONE};
}

static size_t packed_floats(const cd_conv_shape *shape)
{
    return (size_t)shape->outputs * (size_t)(shape->depthwise ? 1 : shape->inputs) *
           (size_t)(shape->kernel * shape->kernel);
}

/* The workspace holds the packed filters, and then oneDNN's scratch. */
static size_t scratch_offset(const cd_conv_shape *shape)
{
    return cp_size_align(packed_floats(shape) * sizeof(float), 4096);
}

/* Where the batch is large enough to pay for transforming the filters, and those stay in cache. */
static bool suits_winograd(const cd_conv_shape *shape)
{
    return shape->kernel == 3 && shape->stride == 1 && !shape->depthwise && !shape->biased &&
           CP_MAX(shape->inputs, shape->outputs) <= 320 &&
           (int64_t)shape->batch * shape->height * shape->width >= 1024;
}

/* The method rounds more than oneDNN's does, which would show in a deep model's losses. */
static bool forward_by_winograd(const cd_graph *graph, const cd_conv_shape *shape, bool training)
{
    return suits_winograd(shape) && !(training && graph->deep);
}

static size_t winograd_bytes(const cd_conv_shape *shape, int threads)
{
    cd_winograd_room forward = cd_winograd_room_for(shape->inputs, shape->outputs),
                     backward = cd_winograd_room_for(shape->outputs, shape->inputs);
    size_t floats = CP_MAX(forward.filters, backward.filters) +
                    (size_t)threads * CP_MAX(forward.per_thread, backward.per_thread);
    return suits_winograd(shape) ? floats * sizeof(float) : 0;
}

static size_t filter_gradient_bytes(const cd_conv_shape *shape, int threads)
{
    cd_filter_split split = cd_split_filter_gradient(shape->inputs, shape->outputs, shape->kernel, threads);
    return shape->batch && !shape->depthwise ? (size_t)split.copies * split.floats * sizeof(float) : 0;
}

size_t cd_convolution_workspace(const cd_capacity *capacity)
{
    size_t largest = 0, winograd = 0, gradient = 0, threads = (size_t)capacity->threads;
    for (size_t i = 0; i < capacity->graph->node_count; i++) {
        if (capacity->graph->nodes[i].op == CD_OP_CONV) {
            cd_conv_shape shape = shape_of(capacity->graph, &capacity->graph->nodes[i], capacity->training);
            largest = CP_MAX(largest, scratch_offset(&shape));
            gradient = CP_MAX(gradient, filter_gradient_bytes(&shape, capacity->threads));
            winograd = CP_MAX(winograd, winograd_bytes(&shape, capacity->threads));
            shape = shape_of(capacity->graph, &capacity->graph->nodes[i], capacity->predicting);
            winograd = CP_MAX(winograd, winograd_bytes(&shape, capacity->threads));
        }
    }
    size_t onednn = largest + threads * 256 * CP_KIB;
    return CP_MAX(CP_MAX(onednn, gradient), winograd);
}

static void unbind(cd_convolutions *convolutions)
{
    for (size_t node = 0; node < convolutions->node_count; node++) {
        for (bound_pass *pass = convolutions->passes[node]; pass < convolutions->passes[node] + CD_PASSES;
             pass++) {
            dnnl_primitive_destroy(pass->primitive);
            for (int role = 0; role < ROLES; role++)
                dnnl_memory_destroy(pass->memories[role]);
            *pass = (bound_pass){0};
        }
    }
}

void cd_convolutions_free(cd_convolutions *convolutions)
{
    if (!convolutions)
        return;
    unbind(convolutions);
    if (convolutions->stream)
        dnnl_stream_destroy(convolutions->stream);
    if (convolutions->engine)
        dnnl_engine_destroy(convolutions->engine);
    free(convolutions);
}

cp_status cd_convolutions_create(const cd_graph *graph, cd_convolutions **convolutions, cp_error *error)
{
    cd_convolutions *made = *convolutions =
        cp_alloc(1, sizeof *made + graph->node_count * sizeof made->passes[0]);
    if (!made)
        return cp_fail_memory(error, "the convolutions");
    made->node_count = graph->node_count;
    dnnl_status_t status = dnnl_engine_create(&made->engine, dnnl_cpu, 0);
    if (status == dnnl_success)
        status = dnnl_stream_create(&made->stream, made->engine, dnnl_stream_default_flags);
    return status == dnnl_success
               ? CP_OK
               : cp_fail(error, CP_ERROR_MEMORY, "oneDNN cannot start: %s", dnnl_status2str(status));
}

static bool check(cd_device *device, dnnl_status_t status)
{
    if (status != dnnl_success && device->failure.status == CP_OK)
        cp_error_set(&device->failure, CP_ERROR_MEMORY, "oneDNN failed at a convolution: %s",
                     dnnl_status2str(status));
    return device->failure.status == CP_OK;
}

static void bind_pass(cd_device *device, const cd_conv_shape *shape, cd_pass pass,
                      const_dnnl_primitive_desc_t description, bound_pass *bound)
{
    check(device, dnnl_primitive_create(&bound->primitive, description));
    for (int role = 0; role < ROLES && device->failure.status == CP_OK; role++) {
        size_t bytes = arguments[pass][role]
                           ? dnnl_memory_desc_get_size(dnnl_primitive_desc_query_md(
                                 description, dnnl_query_exec_arg_md, arguments[pass][role]))
                           : 0;
        if (role == SCRATCH && bytes > device->workspace_bytes - scratch_offset(shape))
            cp_error_set(&device->failure, CP_ERROR_MEMORY,
                         "oneDNN wants %s of scratch memory, more than was planned; try fewer threads",
                         cp_format_size(bytes).text);
        else if (bytes)
            check(device, dnnl_memory_create(&bound->memories[role],
                                             dnnl_primitive_desc_query_md(description, dnnl_query_exec_arg_md,
                                                                          arguments[pass][role]),
                                             device->convolutions->engine, DNNL_MEMORY_NONE));
    }
}

void cd_convolutions_bind(cd_device *device, cd_shape shape, bool training)
{
    cd_convolutions *convolutions = device->convolutions;
    const cd_graph *graph = device->capacity.graph;
    if (memcmp(&shape, &convolutions->shape, sizeof shape) == 0 && convolutions->training == training &&
        convolutions->threads == device->threads)
        return;
    unbind(convolutions);
    convolutions->shape = shape;
    convolutions->training = training;
    convolutions->threads = device->threads;
    for (size_t node = 0; node < graph->node_count; node++) {
        if (graph->nodes[node].op != CD_OP_CONV)
            continue;
        cd_conv_shape conv = shape_of(graph, &graph->nodes[node], shape);
        if (forward_by_winograd(graph, &conv, training))
            continue;
        cd_pass end = !training || suits_winograd(&conv) ? CD_PASS_DATA : CD_PASSES;
        dnnl_primitive_desc_t descriptions[CD_PASSES] = {0};
        for (cd_pass pass = 0; pass < end; pass++)
            if (device->failure.status == CP_OK &&
                check(device, cd_describe_convolution(convolutions->engine, &conv, pass, descriptions[0],
                                                      &descriptions[pass])))
                bind_pass(device, &conv, pass, descriptions[pass], &convolutions->passes[node][pass]);
        for (cd_pass pass = 0; pass < CD_PASSES; pass++)
            dnnl_primitive_desc_destroy(descriptions[pass]);
    }
}

void cd_convolutions_follow_threads(cd_device *device)
{
    cd_convolutions_bind(device, device->convolutions->shape, device->convolutions->training);
}

typedef enum { PACK_FILTERS, UNPACK_GRADIENT } direction;

/* Copies the filters from [out, in, taps] into a pass's layout, or adds a gradient in that layout back. */
static void move_filters(const cd_device *device, const cd_call *call, const cd_conv_shape *conv,
                         cd_pass pass, direction way)
{
    const int *dims = device->capacity.graph->parameters[call->node->weight].shape;
    size_t outputs = (size_t)dims[0], inputs = (size_t)dims[1], taps = (size_t)dims[2] * (size_t)dims[3];
    size_t per_tap = conv->depthwise ? CD_BLOCK : CD_BLOCK * CD_BLOCK,
           blocks = (size_t)conv->outputs / CD_BLOCK, per_block = packed_floats(conv) / blocks;
    size_t out_step = pass == CD_PASS_DATA && !conv->depthwise ? CD_BLOCK : 1, in_step = CD_BLOCK / out_step;
#pragma omp parallel for schedule(static) num_threads(device->threads)
    for (size_t block = 0; block < blocks; block++) {
        float *packed = (float *)device->workspace + block * per_block;
        if (way == PACK_FILTERS)
            memset(packed, 0, per_block * sizeof(float));
        for (size_t o = block * CD_BLOCK; o < CP_MIN((block + 1) * CD_BLOCK, outputs); o++) {
            for (size_t i = 0; i < inputs; i++) {
                float *first =
                    packed + i / CD_BLOCK * taps * per_tap + o % CD_BLOCK * out_step + i % CD_BLOCK * in_step;
                size_t plain = (o * inputs + i) * taps;
                if (way == UNPACK_GRADIENT)
                    for (size_t tap = 0; tap < taps; tap++)
                        call->weight_gradient[plain + tap] += first[tap * per_tap];
                else
                    for (size_t tap = 0; tap < taps; tap++)
                        first[tap * per_tap] = call->weight[plain + tap];
            }
        }
    }
}

static void run_pass(cd_device *device, const cd_call *call, cd_pass pass, float *input, float *output)
{
    const cd_convolutions *convolutions = device->convolutions;
    const bound_pass *bound = &convolutions->passes[call->node_number][pass];
    cd_conv_shape conv = shape_of(device->capacity.graph, call->node, convolutions->shape);
    void *data[ROLES] = {input, device->workspace, output, call->bias,
                         (char *)device->workspace + scratch_offset(&conv)};
    dnnl_exec_arg_t given[ROLES];
    int count = 0;
    for (int role = 0; role < ROLES; role++)
        if (bound->memories[role] &&
            check(device, dnnl_memory_set_data_handle(bound->memories[role], data[role])))
            given[count++] = (dnnl_exec_arg_t){arguments[pass][role], bound->memories[role]};
    if (device->failure.status != CP_OK)
        return;
    move_filters(device, call, &conv, pass, PACK_FILTERS);
    check(device, dnnl_primitive_execute(bound->primitive, convolutions->stream, count, given));
    check(device, dnnl_stream_wait(convolutions->stream));
}

static void add_filter_gradient(cd_device *device, const cd_call *call, const cd_conv_shape *conv)
{
    if (conv->depthwise)
        device->kernels->depthwise_gradient(device, call, device->workspace);
    else
        device->kernels->filter_gradient(device, call, device->workspace);
    move_filters(device, call, conv, CD_PASS_FORWARD, UNPACK_GRADIENT);
}

void cd_conv_forward(cd_device *device, const cd_call *call)
{
    cd_conv_shape conv = shape_of(device->capacity.graph, call->node, device->convolutions->shape);
    if (forward_by_winograd(device->capacity.graph, &conv, call->training))
        device->kernels->winograd(device, &(cd_winograd_pass){call->in[0], call->out, call->weight, false},
                                  device->workspace);
    else
        run_pass(device, call, CD_PASS_FORWARD, call->in[0].data, call->out.data);
}

void cd_conv_backward(cd_device *device, const cd_call *call)
{
    cd_conv_shape conv = shape_of(device->capacity.graph, call->node, device->convolutions->shape);
    cd_tensor from = call->out_gradient, to = call->in_gradient[0];
    if (suits_winograd(&conv)) {
        device->kernels->winograd_gradient(device, call, device->workspace);
        if (to.data)
            device->kernels->winograd(device, &(cd_winograd_pass){from, to, call->weight, true},
                                      device->workspace);
    } else {
        add_filter_gradient(device, call, &conv);
        if (to.data)
            run_pass(device, call, CD_PASS_DATA, to.data, from.data);
    }
}
