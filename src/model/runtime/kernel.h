/* A back end's code for one operation. */
#ifndef CD_MODEL_RUNTIME_KERNEL_H
#define CD_MODEL_RUNTIME_KERNEL_H

#include "model/graph/operation.h"

typedef struct cd_device cd_device;

/* How a kernel carries out one pass of a node, for the profile. */
typedef struct {
    char algorithm[128], math[48];
    size_t workspace_bytes;
} cd_method;

typedef struct {
    const char *operation;
    void (*forward)(cd_device *device, const cd_call *call);  /* NULL for a loss */
    void (*backward)(cd_device *device, const cd_call *call); /* NULL for detections and masks */

    /* The rest may be zeros. */

    /* In prediction, if `fuses_with` agrees and the next node alone reads the output, one call does both and
     * writes that node's output. The other kernel must also work in place, since it still runs apart when
     * norms take the batch's statistics. */
    bool (*fuses_with)(const cd_node *node, const cd_node *next);
    void (*forward_fused)(cd_device *device, const cd_call *call, const cd_call *next);

    /* The backward pass heeds the call's `accumulated_inputs`, which saves a pass over each such gradient. */
    bool accumulates;

    /* Called after the pass, with a zeroed method. */
    void (*describe)(cd_device *device, const cd_call *call, bool backward, cd_method *method);

    const char *(*refusal)(const cd_call *call);  /* why it cannot run the node, or NULL if it can */
    size_t (*scratch_bytes)(const cd_call *call); /* on the CPU; the operation declares a GPU's */
    size_t state_bytes;                           /* kept on the host for each node; it starts as zeros */
    void (*release)(cd_device *device, void *state);
} cd_kernel;

/* Lists of kernels end with NULL. Returns NULL if the operation has none. */
const cd_kernel *cd_find_kernel(const cd_kernel *const *kernels, const cd_operation *operation);

/* The states of all a graph's nodes. */
typedef struct {
    const cd_kernel *const *kernels;
    const cd_graph *graph;
    char *block;
    size_t bytes_each;
} cd_node_states;

/* The block is NULL if the host is out of memory. */
cd_node_states cd_node_states_new(const cd_kernel *const *kernels, const cd_graph *graph);

/* Zeros need no freeing, but may be freed. */
void cd_node_states_free(cd_node_states *states, cd_device *device);

static inline void *cd_node_state(const cd_node_states *states, size_t node)
{
    return states->block + node * states->bytes_each;
}

#endif
