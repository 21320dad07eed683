/* The one declaration of an operation: all that the builder, the scheduler, the memory plan and the tests
 * know of it. Everything that runs on a device is one, from a convolution to NMS. */
#ifndef CD_MODEL_GRAPH_OPERATION_H
#define CD_MODEL_GRAPH_OPERATION_H

#include "base/buffer.h"
#include "model/graph/call.h"

typedef enum {
    CD_LAYER,
    CD_LOSS,      /* has no output; its backward pass gives its values with their gradients */
    CD_SELECTION, /* makes a list of RoIs, through which no gradient passes */
    CD_DETECTION, /* makes the graph's list of cd_scored_box */
    CD_MASK       /* makes detections' masks, as a list of cd_run */
} cd_operation_kind;

/* What shape inference finds. It starts as zeros. */
typedef struct {
    cd_value output;
    cd_parameter parameters[CD_MAX_PARAMETERS];
    int parameter_count;

    /* A bit for each input. */
    unsigned kept_inputs;   /* that the backward pass reads */
    unsigned passed_inputs; /* whose gradient is the output's own, so is not written; one at most */
    bool keeps_output;      /* the backward pass reads that too */

    int mask_stride; /* of a loss's targets, or of a mask's logits */
    bool rotated;    /* detections have angles */
} cd_signature;

/* A GPU's needs are declared here rather than in its kernels, so that a plan needs no CUDA. */
typedef struct {
    size_t scratch; /* shared by all nodes, and lost after each call */
    size_t own;     /* the node's alone */
} cd_gpu_bytes;

typedef struct {
    int channels, stride;
    float mean, spread; /* of its random values; a spread of 0 stands for 1 */
    int rois, side;     /* of an image, for a list of RoIs; a map of RoIs has a side and channels too */
} cd_test_input;

/* Drives the self-test of every device and, for a layer, the test by finite differences. */
typedef struct {
    const char *name;
    const void *settings;
    cd_test_input inputs[CD_MAX_INPUTS]; /* ended by one with no channels and no RoIs */
    bool predicts;                       /* has no backward pass, and uses running statistics */
    bool frozen;
    bool kinked; /* has no derivative at some inputs, so finite differences need a small step */
    bool coarse; /* it hides a ReLU, which a rounding must not switch, so the self-test gives it exact sums */
    bool rotated;        /* its RoIs are */
    bool positives_only; /* its RoIs all belong to instances that have masks */

    /* For the other kinds. */
    cd_shape shape;
    int instances; /* in a loss's batch */
    int priors;    /* that a mask may be asked of */
    const cd_loss_options *loss_options;
    const cd_detect_options *detect_options;
} cd_test_case;

struct cd_operation {
    const char *name; /* by which back ends list their kernels */
    cd_operation_kind kind;
    size_t settings_bytes;
    int least_inputs, most_inputs;

    /* Refuses, with the reason alone, what the operation cannot do. */
    cp_status (*infer)(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error);

    /* Adds the settings that prediction depends on to an open JSON object, for exporters. NULL if it has
     * none. */
    void (*put_settings)(cp_buffer *out, const void *settings);

    bool costly;            /* to recompute: it takes much more than a pass over its inputs */
    bool optional_gradient; /* its kernels skip an input's gradient that has no data */
    bool takes_rois;        /* `infer` checks its inputs' domains; otherwise they must be feature maps */
    bool trains_only;       /* it reads the instances, as every loss does */
    const char *const *loss_names; /* MMDetection's, ended by NULL */

    /* Either may be NULL. What is saved lasts from the forward pass to the backward. */
    size_t (*saved_bytes)(const cd_call *call);
    cd_gpu_bytes (*gpu_bytes)(const cd_call *call);

    const cd_test_case *cases; /* ended by one with no name */
};

/* A node that keeps several inputs ends a residual block, so recomputing it would repeat all those before. */
static inline bool cd_is_costly(const cd_node *node)
{
    return node->operation->costly || (node->kept_inputs & (node->kept_inputs - 1));
}

static inline cd_value cd_feature_map(int channels, int stride)
{
    cd_value value = {CD_FEATURE_MAP, channels, stride, 0, 0, 0, 0, 0, CD_NONE, CD_NONE, false};
    return value;
}

static inline cd_parameter cd_vector(const char *name, cd_group group, int length, float start)
{
    cd_parameter vector = {name, group, CD_BACKBONE, 1, {length}, start, 0, 0, 0, 0};
    return vector;
}

static inline bool cd_same_shape(cd_value a, cd_value b)
{
    return a.channels == b.channels && a.stride == b.stride && a.side == b.side &&
           a.capacity_per_image == b.capacity_per_image;
}

#endif
