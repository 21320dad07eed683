/* Convolutions, through oneDNN unless Winograd's method suits; the filters' gradient is always ours. Weights
 * stay in PyTorch's layout, and are packed into the scratch for each use. */
#include <string.h>

#include "model/cpu/onednn.h"
#include "model/cpu/ops/conv/kernels.h"

typedef struct {
    cd_primitive passes[CD_PASSES];
} conv_state;

static size_t packed_floats(const cd_call *call)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    size_t inputs = conv->depthwise ? 1 : (size_t)cd_padded_channels(call->in[0].channels);
    return (size_t)cd_padded_channels(conv->channels) * inputs * (size_t)(conv->kernel * conv->kernel);
}

/* The scratch holds the packed filters, and then oneDNN's own. */
static size_t onednn_offset(const cd_call *call)
{
    return cp_size_align(packed_floats(call) * sizeof(float), 4096);
}

/* Where the batch is large enough to pay for transforming the filters, and those stay in cache. */
static bool suits_winograd(const cd_call *call)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    cd_tensor in = call->in[0];
    return conv->kernel == 3 && conv->stride == 1 && !conv->depthwise && !conv->biased &&
           CP_MAX(in.channels, conv->channels) <= 320 && (size_t)in.batch * cd_tensor_pixels(in) >= 1024;
}

static size_t winograd_floats(int inputs, int outputs, int threads)
{
    cd_winograd_room room = cd_winograd_room_for(inputs, outputs);
    return room.filters + (size_t)threads * room.per_thread;
}

static size_t scratch_bytes(const cd_call *call)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    int inputs = call->in[0].channels;
    int threads = call->capacity->threads;
    size_t floats = 0;
    if (suits_winograd(call))
        floats = CP_MAX(winograd_floats(inputs, conv->channels, threads),
                        winograd_floats(conv->channels, inputs, threads));
    if (call->training && !conv->depthwise) {
        cd_filter_split split = cd_split_filter_gradient(inputs, conv->channels, conv->kernel, threads);
        floats = CP_MAX(floats, (size_t)split.copies * split.floats);
    }
    return CP_MAX(floats * sizeof(float), onednn_offset(call) + (size_t)threads * 256 * CP_KIB);
}

static const char *refusal(const cd_call *call)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    if (conv->depthwise && (conv->stride != 1 || conv->biased))
        return "a depthwise convolution must have a stride of 1 and no bias";
    return NULL;
}

/* ---- Packing ---- */

/* The steps, in floats, through one block of outputs of the packed filters. */
typedef struct {
    size_t outputs, inputs, taps;
    size_t block_step, tap_step, output_step, input_step;
} packing;

static packing packing_of(const cd_call *call, cd_pass pass)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    bool outputs_outermost = pass == CD_PASS_DATA && !conv->depthwise;
    return (packing){.outputs = (size_t)conv->channels,
                     .inputs = conv->depthwise ? 1 : (size_t)call->in[0].channels,
                     .taps = (size_t)(conv->kernel * conv->kernel),
                     .block_step = packed_floats(call) / (size_t)cd_blocks(conv->channels),
                     .tap_step = conv->depthwise ? CD_BLOCK : CD_BLOCK * CD_BLOCK,
                     .output_step = outputs_outermost ? CD_BLOCK : 1,
                     .input_step = outputs_outermost ? 1 : CD_BLOCK};
}

/* Where the first tap of weight[output, input] lies. */
static size_t packed_position(const packing *p, size_t output, size_t input)
{
    return output / CD_BLOCK * p->block_step + input / CD_BLOCK * p->taps * p->tap_step +
           output % CD_BLOCK * p->output_step + input % CD_BLOCK * p->input_step;
}

static void pack_filters(const cd_device *device, const cd_call *call, cd_pass pass)
{
    const packing p = packing_of(call, pass);
    float *packed = device->scratch;
    PARALLEL_FOR(device)
    for (size_t first = 0; first < p.outputs; first += CD_BLOCK) {
        memset(packed + packed_position(&p, first, 0), 0, p.block_step * sizeof(float));
        for (size_t o = first; o < CP_MIN(first + CD_BLOCK, p.outputs); o++) {
            for (size_t i = 0; i < p.inputs; i++) {
                const float *from = call->parameters[CD_CONV_WEIGHT] + (o * p.inputs + i) * p.taps;
                float *to = packed + packed_position(&p, o, i);
                for (size_t tap = 0; tap < p.taps; tap++)
                    to[tap * p.tap_step] = from[tap];
            }
        }
    }
}

static void add_packed_gradient(const cd_device *device, const cd_call *call)
{
    const packing p = packing_of(call, CD_PASS_FORWARD);
    const float *packed = device->scratch;
    PARALLEL_FOR(device)
    for (size_t o = 0; o < p.outputs; o++) {
        for (size_t i = 0; i < p.inputs; i++) {
            const float *from = packed + packed_position(&p, o, i);
            float *to = call->parameter_gradients[CD_CONV_WEIGHT] + (o * p.inputs + i) * p.taps;
            for (size_t tap = 0; tap < p.taps; tap++)
                to[tap] += from[tap * p.tap_step];
        }
    }
}

/* ---- The passes ---- */

static void run_onednn(cd_device *device, const cd_call *call, cd_pass pass, float *input, float *output)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    conv_state *state = cd_node_state(&device->states, call->node_number);
    cd_conv_shape shape = {.batch = call->in[0].batch,
                           .inputs = cd_padded_channels(call->in[0].channels),
                           .outputs = cd_padded_channels(conv->channels),
                           .height = call->in[0].height,
                           .width = call->in[0].width,
                           .kernel = conv->kernel,
                           .stride = conv->stride,
                           .depthwise = conv->depthwise,
                           .biased = conv->biased,
                           .threads = device->threads};
    void *const operands[] = {[CD_DNNL_INPUT] = input,
                              [CD_DNNL_FILTERS] = device->scratch,
                              [CD_DNNL_OUTPUT] = output,
                              [CD_DNNL_BIAS] = call->parameters[CD_CONV_BIAS],
                              [CD_DNNL_SCRATCH] = (char *)device->scratch + onednn_offset(call)};
    size_t room = device->scratch_bytes - onednn_offset(call);
    cd_primitive *primitive = &state->passes[pass];
    if (device->failure.status != CP_OK ||
        cd_primitive_prepare(primitive, device->onednn, &shape, pass, room, &device->failure) != CP_OK)
        return;
    pack_filters(device, call, pass);
    (void)cd_primitive_run(primitive, device->onednn, pass, operands, &device->failure);
}

/* Convolutions come often enough to notice other work on the cores within a step. */
static void forward(cd_device *device, const cd_call *call)
{
    cd_cpu_take_free_cores(device);
    /* Winograd's method rounds more than oneDNN's does, which would show in a deep model's losses. */
    if (!suits_winograd(call) || (call->training && call->capacity->graph->deep)) {
        run_onednn(device, call, CD_PASS_FORWARD, call->in[0].data, call->out.data);
        return;
    }
    cd_winograd_pass pass = {.in = call->in[0], .out = call->out, .weight = call->parameters[CD_CONV_WEIGHT]};
    TWIN(cd_winograd)(device, &pass, device->scratch);
}

static void add_filter_gradient(cd_device *device, const cd_call *call)
{
    if (suits_winograd(call)) {
        TWIN(cd_winograd_gradient)(device, call, device->scratch);
        return;
    }
    if (cd_conv_of(call)->depthwise)
        TWIN(cd_depthwise_gradient)(device, call, device->scratch);
    else
        TWIN(cd_filter_gradient)(device, call, device->scratch);
    add_packed_gradient(device, call);
}

static void write_input_gradient(cd_device *device, const cd_call *call)
{
    if (!suits_winograd(call)) {
        run_onednn(device, call, CD_PASS_DATA, call->in_gradient[0].data, call->out_gradient.data);
        return;
    }
    cd_winograd_pass pass = {.in = call->out_gradient,
                             .out = call->in_gradient[0],
                             .weight = call->parameters[CD_CONV_WEIGHT],
                             .backward = true};
    TWIN(cd_winograd)(device, &pass, device->scratch);
}

static void backward(cd_device *device, const cd_call *call)
{
    cd_cpu_take_free_cores(device);
    if (!call->node->frozen)
        add_filter_gradient(device, call);
    if (call->in_gradient[0].data)
        write_input_gradient(device, call);
}

static void release(cd_device *device, void *state)
{
    (void)device;
    for (cd_pass pass = 0; pass < CD_PASSES; pass++)
        cd_primitive_free(&((conv_state *)state)->passes[pass]);
}

const cd_kernel TWIN(cd_cpu_conv) = {
    .operation = "conv",
    .forward = forward,
    .backward = backward,
    .refusal = refusal,
    .scratch_bytes = scratch_bytes,
    .state_bytes = sizeof(conv_state),
    .release = release,
};
