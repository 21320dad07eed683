/* What RTMDet-Ins's outputs mean. Its three operations take them as inputs, in the order of cd_head: the loss
 * all of them, detection the scores and boxes, and the mask the kernels and features. */
#ifndef CD_MODEL_OPS_RTMDET_HEAD_H
#define CD_MODEL_OPS_RTMDET_HEAD_H

#include <string.h>

#include "cocoprep.h"
#include "model/graph/operation.h"

enum { CD_LEVELS = 3, CD_FINEST_STRIDE = 8, CD_HEAD_TENSORS = 3 * CD_LEVELS + 1 };

/* Each prior predicts the kernel of a small network, which gives its mask's logit at each cell (x, y):
 *
 *   u = ((prior.x - x) / (8 stride), (prior.y - y) / (8 stride), features[y, x, 0..7])
 *   logit = W3 relu(W2 relu(W1 u + b1) + b2) + b3
 *
 * The kernel's floats lie in this order. */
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

/* Also used for their gradients. What an operation does not take is zeros. */
typedef struct {
    cd_tensor scores[CD_LEVELS];  /* logits, one for each class */
    cd_tensor boxes[CD_LEVELS];   /* left, top, right, bottom, in strides, before a ReLU */
    cd_tensor kernels[CD_LEVELS]; /* CD_KERNEL_FLOATS */
    cd_tensor mask_features;      /* CD_PROTOTYPES, at the finest stride or half of it */
    int level_width[CD_LEVELS], level_priors[CD_LEVELS];
    int mask_stride;
} cd_head;

enum { CD_BOX_OUTPUTS = 1, CD_MASK_OUTPUTS = 2 };

/* `outputs` says which of those two halves `tensors` holds. */
static inline cd_head cd_head_of(const cd_tensor *tensors, unsigned outputs)
{
    const cd_tensor *mask_half = outputs & CD_BOX_OUTPUTS ? tensors + 2 * CD_LEVELS : tensors;
    cd_head head;
    memset(&head, 0, sizeof head);
    for (int level = 0; level < CD_LEVELS; level++) {
        head.level_width[level] = tensors[level].width;
        head.level_priors[level] = (int)cd_tensor_pixels(tensors[level]);
        if (outputs & CD_BOX_OUTPUTS) {
            head.scores[level] = tensors[level];
            head.boxes[level] = tensors[CD_LEVELS + level];
        }
        if (outputs & CD_MASK_OUTPUTS)
            head.kernels[level] = mask_half[level];
    }
    if (outputs & CD_MASK_OUTPUTS)
        head.mask_features = mask_half[CD_LEVELS];
    head.mask_stride = head.mask_features.width > tensors[0].width ? CD_FINEST_STRIDE / 2 : CD_FINEST_STRIDE;
    return head;
}

/* Shape inference for those halves. */
cp_status cd_check_box_outputs(const cd_value *in, cp_error *error);
cp_status cd_check_mask_outputs(const cd_value *in, cp_error *error);

/* A place that predicts. An image's priors are numbered level by level, row by row. */
typedef struct {
    int level, pixel;
    float x, y, stride;
} cd_prior;

CP_ANYWHERE int cd_head_priors(const cd_head *head)
{
    int count = 0;
    for (int level = 0; level < CD_LEVELS; level++)
        count += head->level_priors[level];
    return count;
}

CP_ANYWHERE cd_prior cd_prior_at(const cd_head *head, int number)
{
    cd_prior prior = {0, number, 0, 0, 0};
    while (prior.level < CD_LEVELS - 1 && prior.pixel >= head->level_priors[prior.level]) {
        prior.pixel -= head->level_priors[prior.level];
        prior.level++;
    }
    int stride = CD_FINEST_STRIDE << prior.level;
    int row = prior.pixel / head->level_width[prior.level];
    int column = prior.pixel % head->level_width[prior.level];
    prior.x = (float)(column * stride);
    prior.y = (float)(row * stride);
    prior.stride = (float)stride;
    return prior;
}

/* box = (x - left, y - top, x + right, y + bottom), where each distance is relu(side) stride. */
CP_ANYWHERE void cd_box_of_sides(const float sides[4], cd_prior prior, float box[4])
{
    for (int side = 0; side < 4; side++) {
        float distance = (sides[side] < 0 ? 0 : sides[side]) * prior.stride;
        box[side] = (side % 2 ? prior.y : prior.x) + (side < 2 ? -distance : distance);
    }
}

/* Inputs for the test cases, with values like those of a half-trained head. */
#define CD_TEST_LEVELS(channels, mean, spread)                 \
    {channels, 8, mean, spread}, {channels, 16, mean, spread}, \
    {                                                          \
        channels, 32, mean, spread                             \
    }
#define CD_TEST_BOX_OUTPUTS CD_TEST_LEVELS(10, -1.5F, 1.5F), CD_TEST_LEVELS(4, 1.5F, 0.8F)
#define CD_TEST_MASK_OUTPUTS(stride)           \
    CD_TEST_LEVELS(CD_KERNEL_FLOATS, 0, 0.4F), \
    {                                          \
        CD_PROTOTYPES, stride, 0, 1            \
    }

#endif
