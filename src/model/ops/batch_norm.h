/* Batch norm, fused with an activation f and with a residual r, which is the second input if there is one:
 *
 *   z = weight (in - mean) / sqrt(variance + epsilon) + bias,  for each channel
 *   out = f(z) + r,  or f(z + r) if the residual comes first
 *
 * The statistics are the batch's, over all ranks (SyncBN), or else the running ones. The backward pass
 * recomputes z from the input, so the output need not be kept. */
#ifndef CD_MODEL_OPS_BATCH_NORM_H
#define CD_MODEL_OPS_BATCH_NORM_H

#include "model/graph/call.h"

#define CD_NORM_EPSILON 1e-5F
#define CD_NORM_MOMENTUM 0.1F

typedef enum { CD_NO_ACTIVATION, CD_RELU, CD_SILU } cd_activation;

typedef struct {
    cd_activation activation;
    bool residual_first; /* as in ResNet */
    int updates;         /* how often a step moves the running statistics: twice if two modules share them */
} cd_norm_settings;

enum { CD_NORM_WEIGHT, CD_NORM_BIAS, CD_NORM_MEAN, CD_NORM_VARIANCE };

static inline const cd_norm_settings *cd_norm_of(const cd_call *call)
{
    return (const cd_norm_settings *)call->node->settings;
}

/* What is all-reduced: two sums for each padded channel, and the count of pixels. */
static inline size_t cd_norm_shared_doubles(const cd_call *call)
{
    return 2 * (size_t)cd_padded_channels(call->in[0].channels) + 1;
}

#endif
