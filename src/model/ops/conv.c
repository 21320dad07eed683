#include "model/ops/conv.h"

#include <math.h>

#include "base/json_write.h"
#include "model/ops/batch_norm.h"
#include "model/ops/gpu_sums.h"
#include "model/ops/operations.h"

static cp_status check_settings(const cd_conv_settings *conv, int inputs, cp_error *error)
{
    if (conv->channels < 1 || conv->kernel < 1 || conv->kernel % 2 == 0 || conv->stride < 1)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "its kernel must be odd, and its channels and stride positive");
    if ((conv->depthwise || conv->groups) && conv->channels != inputs)
        return cp_fail(error, CP_ERROR_ARGUMENT, "it is %s, so it cannot turn %d channels into %d",
                       conv->depthwise ? "depthwise" : "grouped", inputs, conv->channels);
    if (conv->groups && (conv->groups < 2 || conv->depthwise || conv->channels % conv->groups))
        return cp_fail(error, CP_ERROR_ARGUMENT, "its %d channels cannot make %d groups", conv->channels,
                       conv->groups);
    if (conv->normalized && conv->biased)
        return cp_fail(error, CP_ERROR_ARGUMENT, "it cannot have both a norm and a bias");
    if (conv->depthwise && (conv->normalized || conv->relu))
        return cp_fail(error, CP_ERROR_ARGUMENT, "it is depthwise, so nothing can be fused into it");
    return CP_OK;
}

static cp_status check_residual(const cd_conv_settings *conv, cd_value residual, cd_value output,
                                cp_error *error)
{
    if (!conv->relu || conv->groups)
        return cp_fail(error, CP_ERROR_ARGUMENT, "a residual needs a ReLU after it, and no groups");
    if (!cd_same_shape(residual, output))
        return cp_fail(error, CP_ERROR_ARGUMENT, "its residual has another shape than its output");
    return CP_OK;
}

static cp_status infer_output(const cd_conv_settings *conv, cd_value in, cd_value *output, cp_error *error)
{
    if (in.domain == CD_LIST || (in.domain == CD_ROI_MAP && conv->stride != 1))
        return cp_fail(error, CP_ERROR_ARGUMENT, "input 0 is no feature map, nor a RoI map at a stride of 1");
    if (conv->linear && (in.side != 1 || conv->kernel != 1))
        return cp_fail(error, CP_ERROR_ARGUMENT, "a linear layer takes flattened RoIs, with a kernel of 1");
    *output = in;
    output->channels = conv->channels;
    output->stride *= conv->stride;
    return CP_OK;
}

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    const cd_conv_settings *conv = settings;
    CP_TRY(check_settings(conv, in[0].channels, error));
    int inputs = conv->depthwise ? 1 : in[0].channels / CP_MAX(conv->groups, 1);
    int channels = conv->channels;
    int kernel_side = conv->linear ? 0 : conv->kernel;
    cd_parameter *parameters = signature->parameters;
    CP_TRY(infer_output(conv, in[0], &signature->output, error));
    parameters[CD_CONV_WEIGHT] =
        (cd_parameter){.name = "weight",
                       .group = CD_DECAYED,
                       .rank = conv->linear ? 2 : 4,
                       .shape = {channels, inputs, kernel_side, kernel_side},
                       .uniform = 1 / sqrtf((float)(inputs * conv->kernel * conv->kernel))};
    parameters[CD_CONV_BIAS] = cd_vector("bias", CD_UNDECAYED, channels, 0);
    parameters[CD_CONV_NORM_WEIGHT] = cd_vector("norm_weight", CD_UNDECAYED, channels, 1);
    parameters[CD_CONV_MEAN] = cd_vector("running_mean", CD_FROZEN, channels, 0);
    parameters[CD_CONV_VARIANCE] = cd_vector("running_var", CD_FROZEN, channels, 1);
    signature->parameter_count = conv->normalized ? 5 : 1 + conv->biased;
    signature->kept_inputs = 1;
    signature->keeps_output = conv->relu;
    return count == 2 ? check_residual(conv, in[1], signature->output, error) : CP_OK;
}

static void put_settings(cp_buffer *out, const void *settings)
{
    const cd_conv_settings *conv = settings;
    cp_put_int(out, "kernel", conv->kernel);
    cp_put_int(out, "stride", conv->stride);
    cp_put_bool(out, "depthwise", conv->depthwise);
    if (conv->groups)
        cp_put_int(out, "groups", conv->groups);
    if (conv->normalized)
        cp_put_float(out, "epsilon", CD_NORM_EPSILON);
    if (conv->relu)
        cp_put_bool(out, "relu", true);
    if (conv->linear)
        cp_put_bool(out, "linear", true);
}

/* The node keeps its packed filters from the forward pass to the backward, and then their gradient. The
 * scratch is cuDNN's workspace, and after that the gradient before a ReLU. */
static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    size_t filters = cp_size_align(cd_tensor_bytes(cd_gpu_filters(call)), 256);
    size_t cudnn = cd_gpu_cudnn_bytes(call->in[0], call->out, filters);
    size_t sums = cd_gpu_sum_bytes(call->out, conv->depthwise ? conv->kernel * conv->kernel : 1);
    size_t scratch = cp_size_add(CP_MAX(cudnn, sums), cd_gpu_relu_gradient_bytes(call));
    return (cd_gpu_bytes){.scratch = scratch, .own = filters};
}

#define SETTINGS(...) .settings = (&(const cd_conv_settings){__VA_ARGS__})

static const cd_test_case cases[] = {
    {.name = "convolution 3x3",
     SETTINGS(.channels = 20, .kernel = 3, .stride = 1),
     .inputs = {{.channels = 12, .stride = 8}}},
    {.name = "convolution 3x3 of a large map",
     SETTINGS(.channels = 12, .kernel = 3, .stride = 1),
     .inputs = {{.channels = 8, .stride = 2}}},
    {.name = "convolution 3x3 of the image",
     SETTINGS(.channels = 12, .kernel = 3, .stride = 2),
     .inputs = {{.channels = 3, .stride = 1}}},
    {.name = "convolution 3x3, stride 2",
     SETTINGS(.channels = 76, .kernel = 3, .stride = 2),
     .inputs = {{.channels = 60, .stride = 16}}},
    {.name = "convolution 7x7 of one channel, with odd sides",
     SETTINGS(.channels = 16, .kernel = 7, .stride = 2),
     .inputs = {{.channels = 1, .stride = 4}}},
    {.name = "convolution 1x1, stride 2",
     SETTINGS(.channels = 16, .kernel = 1, .stride = 2),
     .inputs = {{.channels = 12, .stride = 4}}},
    {.name = "convolution 1x1 with bias",
     SETTINGS(.channels = 169, .kernel = 1, .stride = 1, .biased = true),
     .inputs = {{.channels = 16, .stride = 4}}},
    {.name = "convolution, depthwise",
     SETTINGS(.channels = 24, .kernel = 5, .stride = 1, .depthwise = true),
     .inputs = {{.channels = 24, .stride = 4}}},
    {.name = "convolution, depthwise 3x3",
     SETTINGS(.channels = 20, .kernel = 3, .stride = 1, .depthwise = true),
     .inputs = {{.channels = 20, .stride = 8}}},
    {.name = "convolution, frozen",
     SETTINGS(.channels = 12, .kernel = 3, .stride = 1, .biased = true),
     .inputs = {{.channels = 8, .stride = 8}},
     .frozen = true},
    {.name = "convolution with ReLU",
     SETTINGS(.channels = 12, .kernel = 3, .stride = 1, .biased = true, .relu = true),
     .inputs = {{.channels = 8, .stride = 4}},
     .kinked = true},
    {.name = "convolution with a norm",
     SETTINGS(.channels = 20, .kernel = 1, .stride = 2, .normalized = true),
     .inputs = {{.channels = 12, .stride = 4}}},
    {.name = "convolution with a norm and a residual",
     SETTINGS(.channels = 12, .kernel = 3, .stride = 1, .normalized = true, .relu = true),
     .inputs = {{.channels = 8, .stride = 4}, {.channels = 12, .stride = 4}},
     .kinked = true},
    {.name = "convolution with a norm, frozen",
     SETTINGS(.channels = 12, .kernel = 3, .stride = 2, .normalized = true, .relu = true),
     .inputs = {{.channels = 8, .stride = 8}},
     .frozen = true,
     .kinked = true},
    {.name = "convolution in groups",
     SETTINGS(.channels = 64, .kernel = 3, .stride = 1, .groups = 16),
     .inputs = {{.channels = 64, .stride = 4}}},
    {.name = "convolution in groups, with a norm",
     SETTINGS(.channels = 64, .kernel = 3, .stride = 2, .groups = 2, .normalized = true, .relu = true),
     .inputs = {{.channels = 64, .stride = 8}},
     .kinked = true},
    {.name = "convolution of RoIs",
     SETTINGS(.channels = 12, .kernel = 3, .stride = 1, .biased = true),
     .inputs = {{.channels = 8, .rois = 3, .side = 14}}},
    {.name = "convolution as a linear layer",
     SETTINGS(.channels = 20, .kernel = 1, .stride = 1, .biased = true, .linear = true),
     .inputs = {{.channels = 588, .rois = 13, .side = 1}}},
    {0},
};

const cd_operation cd_conv_op = {
    .name = "conv",
    .settings_bytes = sizeof(cd_conv_settings),
    .least_inputs = 1,
    .most_inputs = 2,
    .infer = infer,
    .put_settings = put_settings,
    .costly = true,
    .optional_gradient = true,
    .takes_rois = true,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
