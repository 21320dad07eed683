/* A node at one batch shape: what a kernel is called with, and what sizes are planned from. */
#ifndef CD_MODEL_GRAPH_CALL_H
#define CD_MODEL_GRAPH_CALL_H

#include "model/graph/graph.h"
#include "model/graph/tensor.h"

typedef struct cd_ranks cd_ranks;
typedef struct cd_loss_options cd_loss_options;
typedef struct cd_detect_options cd_detect_options;
typedef struct cd_mask_request cd_mask_request;

/* The most that a device will be asked to do. A shape with no batch will not occur. */
typedef struct {
    const cd_graph *graph;
    cd_shape training, predicting;
    int threads;
    int candidates;        /* for each level, before NMS */
    const cd_ranks *world; /* norms and losses are normalised over all its ranks; may be NULL */
    bool guarded;          /* for the self-test: no tensors share memory, and guard gaps lie between them */

    /* The CPU reads none of the rest. */
    size_t labels, instances, mask_bytes; /* of the dataset, and of a training batch */
    cd_precision precision;               /* of feature maps and their gradients */
    int gpu_index;
    bool no_graph, shares_gpu;
    bool tf32;             /* float32 convolutions may round their operands to 10 bits */
    bool nondeterministic; /* convolutions may sum in any order */
} cd_capacity;

/* The backward pass overwrites the gradients of inputs, and adds to those of parameters. */
typedef struct {
    const cd_capacity *capacity;
    const cd_node *node;
    size_t node_number;
    bool training;
    bool batch_statistics; /* a norm uses them, and moves its running ones */
    bool recomputing;      /* the forward pass has run on these inputs before, and `saved` is as it left it */

    cd_tensor in[CD_MAX_INPUTS], out;
    cd_tensor in_gradient[CD_MAX_INPUTS], out_gradient;
    unsigned accumulated_inputs; /* a bit for each whose gradient is added to; see cd_kernel.accumulates */
    float *parameters[CD_MAX_PARAMETERS];
    float *parameter_gradients[CD_MAX_PARAMETERS]; /* all NULL if the node is frozen */
    float *saved;

    /* Those of the node's phase. */
    const cd_loss_options *loss_options;
    const cd_detect_options *detect_options;
    const cd_mask_request *mask_requests; /* on the host, until the next wait */
    int mask_count;                       /* from 1 to CD_MOST_MASKS */
} cd_call;

/* Has the shape, and no data. */
cd_tensor cd_value_tensor(const cd_capacity *capacity, int value, cd_shape shape);
size_t cd_value_bytes(const cd_capacity *capacity, int value, cd_shape shape);

/* A call whose tensors have their shapes, and no data. */
cd_call cd_shaped_call(const cd_capacity *capacity, size_t node, cd_shape shape, bool training);

/* Such calls at the largest shapes that the node runs at, in training and in prediction. Returns their
 * number. */
int cd_largest_calls(const cd_capacity *capacity, size_t node, cd_call calls[2]);

#endif
