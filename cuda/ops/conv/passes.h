/* Runs a convolution's passes through cuDNN, with algorithms that fit the planned workspace. A node chooses
 * them once for each shape of batch, and keeps them as its kernel's state. */
#ifndef CD_CUDA_OPS_CONV_PASSES_H
#define CD_CUDA_OPS_CONV_PASSES_H

#include "ops/conv/cudnn_calls.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    bool made;
    cd_algorithm algorithm;
    size_t workspace_bytes;

    /* Of those that cuDNN ranks higher. */
    bool passed_over_nondeterministic;
    size_t passed_over_bytes; /* the workspace of the first that did not fit, or 0 */
} cd_algorithm_choice;

typedef struct {
    cd_descriptors descriptors;
    cd_algorithm_choice choices[CD_CONV_PASSES];
} cd_conv_state;

static inline cd_conv_state *cd_conv_state_of(const cd_device *device, const cd_call *call)
{
    return (cd_conv_state *)cd_node_state(&device->bound->states, call->node_number);
}

/* The workspace is the start of the scratch. The filters must have been packed. */
void cd_cuda_run_pass(cd_device *device, cd_cudnn_pass pass, const cd_call *call, size_t workspace_bytes);
void cd_cuda_release_conv_state(cd_device *device, void *state);

#ifdef __cplusplus
}
#endif

#endif
