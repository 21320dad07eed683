/* A convolution with a square, odd kernel k, a stride s and k / 2 zeros of padding:
 *
 *   out[n, o, y, x] = bias[o] + sum over i, ky, kx of weight[o, i, ky, kx] in[n, i, s y + ky - k/2, s x + kx
 * - k/2]
 *
 * A depthwise one has weights [o, 1, ky, kx], and takes only i = o. */
#ifndef CD_MODEL_OPS_CONV_H
#define CD_MODEL_OPS_CONV_H

#include "model/graph/call.h"

typedef struct {
    int channels; /* of the output */
    int kernel, stride;
    bool depthwise, biased;
} cd_conv_settings;

enum { CD_CONV_WEIGHT, CD_CONV_BIAS };

static inline const cd_conv_settings *cd_conv_of(const cd_call *call)
{
    return (const cd_conv_settings *)call->node->settings;
}

/* The filters as cuDNN takes them: an image for each padded output channel, or one in all if depthwise. */
static inline cd_tensor cd_gpu_filters(const cd_call *call)
{
    const cd_conv_settings *conv = cd_conv_of(call);
    cd_tensor filters = call->in[0];
    filters.data = NULL;
    filters.batch = conv->depthwise ? 1 : cd_padded_channels(conv->channels);
    filters.height = conv->kernel;
    filters.width = conv->kernel;
    return filters;
}

static inline size_t cd_gpu_filter_bytes(const cd_call *call)
{
    return cp_size_align(cd_tensor_bytes(cd_gpu_filters(call)), 256);
}

#endif
