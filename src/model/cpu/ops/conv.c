/* Chooses the method of each convolution, and folds a norm into it when the norm's statistics are fixed. */
#include "model/cpu/ops/conv/fused.h"
#include "model/ops/operations.h"

/* Winograd's method must transform the filters for each use, so it needs a few patches to pay, and the
 * transformed filters should stay in the last cache. */
enum { LEAST_WINOGRAD_PIXELS = 256, MOST_WINOGRAD_CHANNELS = 320 };

/* Each norm that takes the batch's statistics magnifies the rounding errors before it. Behind more than so
 * many, those of Winograd's method would show in the losses. */
enum { MOST_NORMS_AFTER_WINOGRAD = 128 };

static const cd_conv_method *method_of(const cd_call *call)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    if (conv->depthwise)
        return &TWIN(cd_depthwise_conv);
    if (conv->groups)
        return &TWIN(cd_grouped_conv);
    bool suits_winograd = conv->kernel == 3 && conv->stride == 1 &&
                          batch_pixels(call->out) >= LEAST_WINOGRAD_PIXELS &&
                          CP_MAX(call->in[0].channels, conv->channels) <= MOST_WINOGRAD_CHANNELS;
    return suits_winograd ? &TWIN(cd_winograd_conv) : &TWIN(cd_direct_conv);
}

static int trained_norms(const cd_graph *graph)
{
    int count = 0;
    for (const cd_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        count += node->operation == &cd_batch_norm_op && !node->frozen;
    return count;
}

static const cd_conv_method *forward_method_of(const cd_call *call)
{
    const cd_conv_method *method = method_of(call);
    if (method == &TWIN(cd_winograd_conv) && call->training &&
        trained_norms(call->capacity->graph) > MOST_NORMS_AFTER_WINOGRAD)
        return &TWIN(cd_direct_conv);
    return method;
}

static cd_conv_pass pass_of(const cd_call *call, bool backward)
{
    return (cd_conv_pass){.in = backward ? call->out_gradient : call->in[0],
                          .out = backward ? call->in_gradient[0] : call->out,
                          .weight = call->parameters[CD_CONV_WEIGHT],
                          .kernel = cd_conv_of(call)->kernel,
                          .stride = cd_conv_of(call)->stride,
                          .groups = cd_conv_of(call)->groups,
                          .backward = backward};
}

static size_t method_bytes(const cd_conv_method *method, const cd_call *call)
{
    cd_conv_pass forward = pass_of(call, false);
    cd_conv_pass backward = pass_of(call, true);
    size_t bytes = method->convolve_bytes(&forward, call->capacity->threads);
    if (!call->training)
        return bytes;
    bytes = CP_MAX(bytes, method->convolve_bytes(&backward, call->capacity->threads));
    return CP_MAX(bytes, method->filter_gradient_bytes(call));
}

/* A smaller batch may take the direct method instead. */
static size_t scratch_bytes(const cd_call *call)
{
    size_t bytes = method_bytes(method_of(call), call);
    if (method_of(call) == &TWIN(cd_winograd_conv))
        bytes = CP_MAX(bytes, method_bytes(&TWIN(cd_direct_conv), call));
    return TWIN(cd_carve_fused)(&(cd_fused_work){0}, call, NULL) + bytes;
}

static const char *refusal(const cd_call *call)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    if (conv->depthwise && conv->stride != 1)
        return "a depthwise convolution must have a stride of 1";
    if (conv->groups && (conv->channels % CD_GROUP_CHUNK || CD_GROUP_CHUNK % (conv->channels / conv->groups)))
        return "its groups must fill blocks of 32 channels";
    return conv->kernel > CD_LARGEST_KERNEL ? "its kernel is larger than 7x7" : NULL;
}

/* Convolutions come often enough to notice other work on the cores within a step. */
static void convolve(cd_device *device, const cd_call *call, const cd_fused_work *work, cd_epilogue epilogue)
{
    cd_conv_pass pass = pass_of(call, false);
    pass.epilogue = epilogue;
    cd_cpu_take_free_cores(device);
    forward_method_of(call)->convolve(device, &pass, work->rest);
}

static void forward(cd_device *device, const cd_call *call)
{
    cd_fused_work work;
    TWIN(cd_carve_fused)(&work, call, device->scratch);
    convolve(device, call, &work, TWIN(cd_own_epilogue)(&work, call));
}

/* The norm becomes the epilogue, so that must not hold a norm or a ReLU already. */
static bool fuses_with(const cd_node *node, const cd_node *next)
{
    const cd_conv_settings *conv = node->settings;
    return next->operation == &cd_batch_norm_op && !conv->normalized && !conv->relu;
}

static void forward_with_norm(cd_device *device, const cd_call *call, const cd_call *norm)
{
    cd_fused_work work;
    TWIN(cd_carve_fused)(&work, call, device->scratch);
    convolve(device, call, &work, TWIN(cd_norm_epilogue)(&work, call, norm));
}

static void backward(cd_device *device, const cd_call *call)
{
    const cd_conv_method *method = method_of(call);
    cd_cpu_take_free_cores(device);
    cd_fused_work work;
    TWIN(cd_carve_fused)(&work, call, device->scratch);
    cd_call bare = TWIN(cd_begin_fused_backward)(device, &work, call);
    if (!call->node->frozen)
        method->add_filter_gradient(device, &bare, work.rest);
    cd_conv_pass pass = pass_of(&bare, true);
    pass.weight = TWIN(cd_finish_parameter_gradients)(device, &work, call);
    if (pass.out.data)
        method->convolve(device, &pass, work.rest);
}

static const char *math_name(void)
{
#if defined(CD_FOR_bfloat16)
    return "AVX-512 bfloat16";
#elif defined(CD_FOR_avx512)
    return "AVX-512 float32";
#elif defined(CD_FOR_avx2)
    return "AVX2 float32";
#else
    return "portable float32";
#endif
}

static void describe(cd_device *device, const cd_call *call, bool backward, cd_method *described)
{
    const cd_conv_method *method = backward ? method_of(call) : forward_method_of(call);
    cd_conv_pass pass = pass_of(call, backward);
    size_t bytes = pass.out.data ? method->convolve_bytes(&pass, device->capacity.threads) : 0;
    if (backward && !call->node->frozen)
        bytes = CP_MAX(bytes, method->filter_gradient_bytes(call));
    snprintf(described->algorithm, sizeof described->algorithm, "%dx%d %s", pass.kernel, pass.kernel,
             method->name);
    snprintf(described->math, sizeof described->math, "%s", math_name());
    described->workspace_bytes = bytes;
}

const cd_kernel TWIN(cd_cpu_conv) = {
    .operation = "conv",
    .forward = forward,
    .backward = backward,
    .fuses_with = fuses_with,
    .forward_fused = forward_with_norm,
    .describe = describe,
    .refusal = refusal,
    .scratch_bytes = scratch_bytes,
};
