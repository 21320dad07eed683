/* What the network's outputs mean. */
#ifndef CD_MODEL_OPS_RTMDET_HEAD_H
#define CD_MODEL_OPS_RTMDET_HEAD_H

#include "cocoprep.h"
#include "model/graph/graph.h"
#include "model/graph/tensor.h"

enum { CD_FINEST_STRIDE = 8 };

/* Of the mask features. The loss compares masks at half of it, which is the target stride. */
static inline int cd_mask_stride(const cd_graph *graph)
{
    return graph->fine_masks ? CD_FINEST_STRIDE / 2 : CD_FINEST_STRIDE;
}

static inline int cd_target_stride(const cd_graph *graph)
{
    return cd_mask_stride(graph) / 2;
}

/* Each prior predicts a small network that turns the mask features, and their position relative to it, into
 * its mask. Its parameters lie in this order. */
enum {
    CD_PROTOTYPES = 8,
    CD_MASK_INPUTS = 2 + CD_PROTOTYPES,
    CD_HIDDEN = 8,
    CD_WEIGHTS_1 = 0,
    CD_WEIGHTS_2 = CD_WEIGHTS_1 + CD_HIDDEN * CD_MASK_INPUTS,
    CD_WEIGHTS_3 = CD_WEIGHTS_2 + CD_HIDDEN * CD_HIDDEN,
    CD_BIASES_1 = CD_WEIGHTS_3 + CD_HIDDEN,
    CD_BIASES_2 = CD_BIASES_1 + CD_HIDDEN,
    CD_BIAS_3 = CD_BIASES_2 + CD_HIDDEN,
    CD_KERNEL_FLOATS
};

/* Also used for their gradients. */
typedef struct {
    cd_tensor scores[CD_LEVELS];  /* logits, one for each class */
    cd_tensor boxes[CD_LEVELS];   /* left, top, right, bottom, in strides, before a ReLU */
    cd_tensor kernels[CD_LEVELS]; /* CD_KERNEL_FLOATS */
    cd_tensor mask_features;
} cd_head;

CP_ANYWHERE int cd_head_mask_stride(const cd_head *head)
{
    return head->mask_features.width > head->scores[0].width ? CD_FINEST_STRIDE / 2 : CD_FINEST_STRIDE;
}

/* A place that predicts. An image's priors are numbered level by level, row by row. */
typedef struct {
    int level, pixel;
    float x, y, stride;
} cd_prior;

CP_ANYWHERE int cd_prior_count(int height, int width)
{
    int finest = height / CD_FINEST_STRIDE * (width / CD_FINEST_STRIDE);
    return finest + finest / 4 + finest / 16;
}

CP_ANYWHERE int cd_head_priors(const cd_head *head)
{
    return cd_prior_count(head->scores[0].height * CD_FINEST_STRIDE,
                          head->scores[0].width * CD_FINEST_STRIDE);
}

CP_ANYWHERE cd_prior cd_prior_at(const cd_head *head, int number)
{
    int level = 0;
    for (; level < CD_LEVELS - 1 && number >= (int)cd_tensor_pixels(head->scores[level]); level++)
        number -= (int)cd_tensor_pixels(head->scores[level]);
    int stride = CD_FINEST_STRIDE << level, row = number / head->scores[level].width,
        column = number % head->scores[level].width;
    return (cd_prior){level, number, (float)(column * stride), (float)(row * stride), (float)stride};
}

/* Whether the prior lies on the sample rather than on the batch's padding. */
CP_ANYWHERE bool cd_prior_counts(const cp_batch *batch, int image, cd_prior prior)
{
    return prior.y < (float)batch->sizes[2 * image] && prior.x < (float)batch->sizes[2 * image + 1];
}

CP_ANYWHERE bool cd_prior_ignored(const cp_batch *batch, const cd_head *head, int image, cd_prior prior)
{
    int stride = cd_head_mask_stride(head) / 2;
    int x = CP_MIN((int)prior.x / stride, batch->mask_width - 1),
        y = CP_MIN((int)prior.y / stride, batch->mask_height - 1);
    size_t row = (size_t)image * (size_t)batch->mask_height + (size_t)y;
    return x >= 0 && y >= 0 && batch->ignore[row * (size_t)batch->mask_width + (size_t)x];
}

CP_ANYWHERE void cd_box_of_sides(const float sides[4], cd_prior prior, float box[4])
{
    for (int side = 0; side < 4; side++) {
        float distance = (sides[side] < 0 ? 0 : sides[side]) * prior.stride;
        box[side] = (side % 2 ? prior.y : prior.x) + (side < 2 ? -distance : distance);
    }
}

#endif
