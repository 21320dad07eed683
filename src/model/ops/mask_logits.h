/* The end of a mask head: a 2x2 transposed convolution of stride 2, a ReLU, and the 1x1 convolution of each
 * RoI's own class k. The inputs are a list of RoIs and their map, and the output has one channel:
 *
 *   hidden[o, 2 y + dy, 2 x + dx] =
 *       relu(upsample_bias[o] + sum over i of upsample_weight[i, o, dy, dx] in[i, y, x])
 *   out[y, x] = bias[k] + sum over o of weight[k, o] hidden[o, y, x]
 *
 * It is one operation so that neither the other classes' logits nor the hidden map is ever kept. The latter
 * is as large as the whole rest of the head, and the backward pass makes it again. */
#ifndef CD_MODEL_OPS_MASK_LOGITS_H
#define CD_MODEL_OPS_MASK_LOGITS_H

#include "base/memory.h"
#include "model/ops/rois/rois.h"

typedef struct {
    int classes;
} cd_mask_logits_settings;

enum { CD_UPSAMPLE_WEIGHT, CD_UPSAMPLE_BIAS, CD_LOGITS_WEIGHT, CD_LOGITS_BIAS, CD_MASK_LOGITS_PARAMETERS };

/* Rows past the list's end count as class 0. */
CP_ANYWHERE int cd_label_of_row(cd_tensor list, int row)
{
    return row < *cd_list_count(list) ? cd_rois_of(list)[row].label : 0;
}

/* ---- Its memory on a GPU, which takes the RoIs in equal chunks ---- */

/* A pixel of the input becomes so many of the output. Channel 4 o + 2 dy + dx of the hidden map has one. */
enum { CD_UPSAMPLED_PLACES = 4 };

/* What is summed over each RoI's pixels, for the gradients of the three small parameters. */
enum { CD_FOR_LOGITS_WEIGHT, CD_FOR_UPSAMPLE_BIAS, CD_FOR_LOGITS_BIAS, CD_MASK_LOGITS_SUMS };

typedef struct {
    cd_tensor hidden; /* of a chunk, at the input's sides */
    float *sums;      /* [RoI of the chunk, sum, padded channel of the hidden map] */
} cd_gpu_mask_logits_work;

/* It divides each image's rows, so that one set of cuDNN's descriptors serves all chunks. */
static inline int cd_gpu_rois_in_chunk(const cd_call *call)
{
    const int least = 32, most = 256;
    int of_image = call->capacity->graph->values[call->node->output].capacity_per_image;
    for (int rois = most; rois >= least; rois--)
        if (of_image % rois == 0)
            return rois;
    return of_image;
}

/* Divides the memory, which may be NULL, and returns the bytes that it takes. */
static inline size_t cd_carve_gpu_mask_logits(cd_gpu_mask_logits_work *work, const cd_call *call,
                                              void *memory)
{
    cd_tensor hidden = call->in[1];
    hidden.batch = cd_gpu_rois_in_chunk(call);
    hidden.channels *= CD_UPSAMPLED_PLACES;
    size_t sums = (size_t)hidden.batch * CD_MASK_LOGITS_SUMS * (size_t)cd_padded_channels(hidden.channels);
    cp_carver carver = {(char *)memory, 0, true};
    CP_CARVE(&carver, hidden.data, cd_tensor_bytes(hidden) / sizeof(float));
    CP_CARVE(&carver, work->sums, sums);
    work->hidden = hidden;
    return cp_size_align(carver.used, 256); /* for cuDNN */
}

#endif
