/* All that a device must do. The engine owns the schedule and the memory plan; a back end only computes.
 * Pointers to floats are in the device's memory. Calls may return before their work is done, and a failure
 * sticks until `wait` reports it. */
#ifndef CD_MODEL_RUNTIME_BACKEND_H
#define CD_MODEL_RUNTIME_BACKEND_H

#include "model/ops/mask_runs.h"
#include "model/ops/nms.h"
#include "model/ops/rtmdet_head.h"
#include "model/ops/rtmdet_mask_window.h"
#include "model/runtime/ranks.h"

typedef struct cd_device cd_device;

/* The most that a device will be asked to do. A shape with no batch will not occur. */
typedef struct {
    const cd_graph *graph;
    cd_shape training, predicting;
    int threads;
    int candidates;        /* for each level, before NMS */
    const cd_ranks *world; /* norms and losses are normalised over all its ranks; may be NULL */

    /* The CPU reads none of the rest. */
    size_t labels, instances, mask_bytes; /* of the dataset, and of a training batch */
    cd_precision precision;               /* of feature maps and their gradients */
    int gpu_index;
    bool no_graph, shares_gpu;
} cd_capacity;

static inline bool cd_is_distributed(const cd_capacity *capacity)
{
    return capacity->world && capacity->world->mpi;
}

/* One node's tensors. Backward overwrites the gradients of inputs, and adds to those of parameters. A norm's
 * second input simply shares its output's gradient, so is not written. */
typedef struct {
    const cd_node *node;
    size_t node_number;
    bool training;
    bool frozen;      /* norms use their running statistics, as in prediction */
    bool recomputing; /* a forward pass again: `saved` is filled, and the statistics have moved already */
    cd_tensor in[CD_MAX_INPUTS], out, in_gradient[CD_MAX_INPUTS], out_gradient;
    float *weight, *bias, *mean, *variance, *weight_gradient, *bias_gradient;
    float *saved; /* from forward to backward: two floats for each image and padded channel */
} cd_call;

CP_ANYWHERE bool cd_uses_batch_statistics(const cd_call *call)
{
    return call->training && !call->frozen;
}

/* For the batch's channels, which are in the order that the network takes. */
typedef struct {
    float mean[3], std[3];
} cd_normalization;

typedef struct {
    const int *class_of_label;
    int top_k;     /* the most positives of an instance */
    int max_masks; /* in a batch; 0 for all */
    cp_random random;
    float loss_scale; /* the gradients come out times this; 0 for none */
    bool frozen_norms;
    cd_mask_loss mask_loss;
} cd_loss_options;

enum { CD_MAX_TOP_K = 32 };

typedef struct {
    float *weights, *gradients, *first_moments, *second_moments;
    float *ema; /* may be NULL */
    size_t ends[CD_GROUPS];
} cd_weights;

typedef struct {
    bool sgd;
    float rate, decay, beta1, beta2; /* beta1 is SGD's momentum */
    float max_norm;                  /* 0 for no clipping */
    float ema_momentum;
    int64_t step;     /* from 1 */
    float loss_scale; /* for float16: what to divide the gradients by; 0 for none */
} cd_update;

typedef struct {
    double loss_cls, loss_bbox, loss_mask;
    double gradient_norm; /* before clipping; if it is not finite, the update changed nothing */
    int positives, unmatched;
} cd_losses;

typedef struct {
    bool channels_last; /* else [batch, channels / 8, height, width, 8] */

    /* 0 if the block is in the host's memory. Otherwise, what the device's libraries take of the device's. */
    size_t device_runtime_bytes;

    /* For the plan, so these need no device. */
    size_t (*workspace_bytes)(const cd_capacity *capacity);
    size_t (*runtime_bytes)(const cd_capacity *capacity); /* what its libraries take of the host's */

    /* Takes one zeroed block of `bytes`, which starts with the workspace. */
    cp_status (*open)(const cd_capacity *capacity, size_t bytes, cd_device **device, void **block,
                      cp_error *error);
    void (*close)(cd_device *device);

    /* Comes before any work on a batch. */
    void (*bind)(cd_device *device, cd_shape shape, bool training);

    /* `losses` may be NULL. */
    cp_status (*wait)(cd_device *device, cd_losses *losses, cp_error *error);

    /* These two are complete on return. */
    void (*write)(cd_device *device, float *to, const float *host, size_t count);
    void (*read)(cd_device *device, float *host, const float *from, size_t count);
    void (*clear)(cd_device *device, float *floats, size_t count);
    void (*all_reduce)(cd_device *device, float *floats, size_t count);

    /* Takes uint8 NCHW images with packed masks at the target stride, which stay valid until `wait`. */
    void (*load)(cd_device *device, const cp_batch *batch, const cd_normalization *normalization,
                 cd_tensor image);

    /* These may be NULL. A pinned buffer uploads without the host's help, and must outlive its pin. `stage`
     * starts the upload of a batch that stays valid until its own `load` and `wait`. */
    void (*pin)(cd_device *device, void *buffer, size_t bytes);
    void (*unpin_all)(cd_device *device);
    void (*stage)(cd_device *device, const cp_batch *batch);

    /* So may these. The calls between them are the same whenever the binding and `kind` are, but for the
     * contents of cd_loss_options and cd_update. A back end may therefore replay them. */
    void (*begin_step)(cd_device *device, int kind);
    void (*end_step)(cd_device *device);

    void (*forward[CD_OPS])(cd_device *device, const cd_call *call);
    void (*backward[CD_OPS])(cd_device *device, const cd_call *call);
    void (*add)(cd_device *device, cd_tensor to, cd_tensor from);

    /* Assigns, and overwrites `gradients` with those of the three losses of the batch that was loaded. */
    void (*losses)(cd_device *device, const cd_head *head, const cd_head *gradients,
                   const cd_loss_options *options);
    void (*update)(cd_device *device, const cd_weights *weights, const cd_update *update);

    /* For a batch of one; the results are in the host's memory on return. `detect` gives the best first,
     * and `mask` follows it and adds runs to an RLE. */
    int (*detect)(cd_device *device, const cd_head *head, const cd_detect_options *options,
                  cd_scored_box *found);
    void (*mask)(cd_device *device, const cd_head *head, int prior, const cd_mask_frame *frame, cp_rle *rle);
} cd_backend;

extern const cd_backend cd_cpu_backend;

#endif
