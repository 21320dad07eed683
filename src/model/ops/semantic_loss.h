/* The softmax cross-entropy of a map of logits against the batch's semantic maps, which are at the image's
 * size. The settings are a float, the loss's weight. With N the cells of all ranks' logits, ignored or not:
 *
 *   loss_semantic_seg = (weight / N) sum over the cells that are not ignored of the cross-entropy */
#ifndef CD_MODEL_OPS_SEMANTIC_LOSS_H
#define CD_MODEL_OPS_SEMANTIC_LOSS_H

#include "cocoprep.h"
#include "model/ops/loss_math.h"
#include "model/ops/losses.h"

/* A cell takes its first pixel's class. CD_NONE for padding, and for what is no class. */
CP_ANYWHERE int cd_semantic_label(const cp_batch *batch, int image, int x, int y, int classes)
{
    if (x >= batch->semantic_width || y >= batch->semantic_height)
        return CD_NONE;
    size_t rows_before = (size_t)image * (size_t)batch->semantic_height + (size_t)y;
    int label = batch->semantic[rows_before * (size_t)batch->semantic_width + (size_t)x];
    return label < classes ? label : CD_NONE;
}

#endif
