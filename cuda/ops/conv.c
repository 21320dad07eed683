/* Convolutions through cuDNN. Depthwise ones are our own kernels: they are bound by memory, and cuDNN's
 * support for them varies with the precision and version. */
#include <stdio.h>

#include "ops/conv/passes.h"

static void run_pass(cd_device *device, cd_cudnn_pass pass, const cd_call *call)
{
    cd_cuda_run_pass(device, pass, call, cd_cuda_workspace_bytes(device, call));
}

static void forward(cd_device *device, const cd_call *call)
{
    if (!device->in_step) /* a step packs all filters at its start */
        cd_cuda_pack_filters(device, call);
    if (cd_conv_of(call)->depthwise)
        cd_cuda_depthwise_forward(device, call);
    else
        run_pass(device, CD_CONV_FORWARD, call);
    cd_cuda_epilogue_forward(device, call);
}

/* The filters are still packed from the forward pass. */
static void backward(cd_device *device, const cd_call *call)
{
    cd_call bare = *call;
    bare.out_gradient = cd_cuda_epilogue_backward(device, call);
    if (cd_conv_of(call)->depthwise) {
        cd_cuda_depthwise_backward(device, &bare);
        return;
    }
    if (call->in_gradient[0].data)
        run_pass(device, CD_CONV_BACKWARD_DATA, &bare);
    if (!call->node->frozen) {
        run_pass(device, CD_CONV_BACKWARD_FILTER, &bare);
        cd_cuda_add_filter_gradient(device, call);
    }
}

static bool groups_fill_blocks(const cd_conv_settings *conv)
{
    int width = conv->channels / conv->groups;
    return conv->channels % CD_BLOCK == 0 && (width % CD_BLOCK == 0 || CD_BLOCK % width == 0);
}

static const char *refusal(const cd_call *call)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    if (conv->depthwise && ((conv->kernel != 3 && conv->kernel != 5) || conv->stride != 1))
        return "a depthwise convolution must be 3x3 or 5x5, at a stride of 1";
    if (conv->groups && !groups_fill_blocks(conv))
        return "its groups must fill blocks of 8 channels";
    return NULL;
}

/* ---- For the profile ---- */

#define APPEND(text, ...) snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__)

static void describe_pass(const cd_conv_state *state, cd_cudnn_pass pass, const char *label,
                          cd_method *method)
{
    const cd_algorithm_choice *chosen = &state->choices[pass];
    if (!chosen->made)
        return;
    bool ranked_lower = chosen->passed_over_nondeterministic || chosen->passed_over_bytes;
    APPEND(method->algorithm, " %s%s%s", label, cd_algorithm_name(pass, chosen->algorithm),
           ranked_lower ? " (not cuDNN's first)" : "");
    APPEND(method->math, " %s%s", label, cd_math_name(chosen->algorithm));
    method->workspace_bytes = CP_MAX(method->workspace_bytes, chosen->workspace_bytes);
}

static void describe(cd_device *device, const cd_call *call, bool is_backward, cd_method *method)
{
    static const char *const operands[CD_PRECISIONS] = {"float32", "bfloat16", "float16"};
    const cd_conv_settings *conv = cd_conv_of(call);
    if (!cd_issuing(device))
        return;
    bool tf32 = device->capacity.tf32 && !conv->depthwise;
    APPEND(method->algorithm, "%dx%d%s", conv->kernel, conv->kernel, conv->depthwise ? " depthwise" : "");
    APPEND(method->math, "%s", tf32 ? "TF32" : operands[device->capacity.precision]);
    if (is_backward) {
        describe_pass(cd_conv_state_of(device, call), CD_CONV_BACKWARD_DATA, "data:", method);
        describe_pass(cd_conv_state_of(device, call), CD_CONV_BACKWARD_FILTER, "filter:", method);
    } else {
        describe_pass(cd_conv_state_of(device, call), CD_CONV_FORWARD, "", method);
    }
}

const cd_kernel cd_cuda_conv = {
    .operation = "conv",
    .forward = forward,
    .backward = backward,
    .accumulates = true,
    .describe = describe,
    .refusal = refusal,
    .state_bytes = sizeof(cd_conv_state),
    .release = cd_cuda_release_conv_state,
};
