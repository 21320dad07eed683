/* A convolution with a square, odd kernel k, a stride s and p = k / 2 zeros of padding:
 *
 *   z[n, o, y, x] = sum over i, ky, kx of weight[o, i, ky, kx] in[n, i, s y + ky - p, s x + kx - p]
 *
 * With groups, i runs over the channels of o's own group. A depthwise one has a group for each channel.
 *
 * What follows it may be fused in, so that training keeps one map for the whole instead of two or three:
 *
 *   out = relu(scale[o] (z - mean[o]) + bias[o] + residual),  scale = norm_weight / sqrt(variance + epsilon)
 *
 * That is a batch norm with fixed statistics. The residual is the second input. With g the gradient before
 * the ReLU, and G the filters' gradient if the scale were 1, the backward pass needs no z:
 *
 *   d weight[o] = scale[o] G[o],  d bias = sum g
 *   d norm_weight[o] = (weight[o] . G[o] - mean[o] sum g) / sqrt(variance[o] + epsilon) */
#ifndef CD_MODEL_OPS_CONV_H
#define CD_MODEL_OPS_CONV_H

#include "model/graph/call.h"

typedef struct {
    int channels; /* of the output */
    int kernel, stride;
    int groups; /* 0 for one */
    bool depthwise, biased;
    bool normalized; /* it then has the norm's bias instead of its own */
    bool relu;
    bool linear; /* PyTorch's Linear, on flattened RoIs: the kernel is 1, and the weight has two dimensions */
} cd_conv_settings;

enum { CD_CONV_WEIGHT, CD_CONV_BIAS, CD_CONV_NORM_WEIGHT, CD_CONV_MEAN, CD_CONV_VARIANCE };

static inline const cd_conv_settings *cd_conv_of(const cd_call *call)
{
    return (const cd_conv_settings *)call->node->settings;
}

/* The filters as cuDNN takes them: an image for each padded output channel, or one in all if depthwise.
 * Groups of fewer than 8 channels are padded like any others, so cuDNN sees several of them as one. */
static inline cd_tensor cd_gpu_filters(const cd_call *call)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    cd_tensor filters = call->in[0];
    filters.data = NULL;
    filters.batch = conv->depthwise ? 1 : cd_padded_channels(conv->channels);
    filters.channels /= CP_MAX(conv->groups, 1);
    filters.height = conv->kernel;
    filters.width = conv->kernel;
    return filters;
}

/* cuDNN's workspace, in which some algorithms first copy all three operands into another layout. */
static inline size_t cd_gpu_cudnn_bytes(cd_tensor in, cd_tensor out, size_t filter_bytes)
{
    size_t maps = cp_size_add(cd_tensor_bytes(in), cd_tensor_bytes(out));
    return cp_size_add(maps, 2 * filter_bytes + 16 * CP_MIB);
}

/* The output's gradient is not the kernel's to change, so that before the ReLU needs room of its own. */
static inline size_t cd_gpu_relu_gradient_bytes(const cd_call *call)
{
    return call->training && cd_conv_of(call)->relu ? cp_size_align(cd_tensor_bytes(call->out), 256) : 0;
}

#endif
