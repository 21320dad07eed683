/* DynamicSoftLabelAssigner without its priors x instances x classes tensor: each instance keeps a running
 * top-k, and each prior a count of its claims. */
#ifndef CD_MODEL_CPU_OPS_RTMDET_ASSIGNER_H
#define CD_MODEL_CPU_OPS_RTMDET_ASSIGNER_H

#include "model/cpu/kernels.h"

typedef struct {
    int instance; /* in the batch, or CD_NONE */
    float iou;
} cd_match;

typedef struct {
    cd_candidates candidates;
    int *prior_of, *claims;
    float *background;
    bool *inside;
} cd_assigner;

void cd_assigner_take(cd_assigner *assigner, cp_carver *carver, size_t priors);

/* Fills a match for each prior of one image of the device's batch. */
void cd_assign(const cd_device *device, cd_assigner *assigner, const cd_head *head, int image,
               const cd_loss_options *options, cd_match *matches);

#endif
