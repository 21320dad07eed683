/* The end of a mask head: a 2x2 transposed convolution of stride 2, a ReLU, and the 1x1 convolution of each
 * RoI's own class k. The inputs are a list of RoIs and their map, and the output has one channel:
 *
 *   hidden[o, 2 y + dy, 2 x + dx] = relu(upsample_bias[o] + sum over i of upsample_weight[i, o, dy, dx] in[i,
 * y, x]) out[y, x] = bias[k] + sum over o of weight[k, o] hidden[o, y, x]
 *
 * It is one operation so that neither the other classes' logits nor the hidden map is ever kept. The latter
 * is as large as the whole rest of the head, and the backward pass makes it again. */
#ifndef CD_MODEL_OPS_MASK_LOGITS_H
#define CD_MODEL_OPS_MASK_LOGITS_H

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

#endif
