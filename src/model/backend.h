/* All that a device must do. The engine owns the schedule and the memory plan; a back end only computes.
 * Pointers to floats are in the device's memory. Calls may return before their work is done, and a failure
 * sticks until `wait` reports it. */
#ifndef CD_MODEL_BACKEND_H
#define CD_MODEL_BACKEND_H

#include "base/random.h"
#include "model/head.h"

typedef struct cd_device cd_device;

/* The most that a device will be asked to do. A shape with no batch will not occur. */
typedef struct {
    const cd_graph *graph;
    cd_shape training, predicting;
    int threads;
    int candidates; /* for each level, before NMS */
} cd_capacity;

/* One node's tensors. Backward overwrites the gradients of inputs, and adds to those of parameters. A norm's
 * second input simply shares its output's gradient, so is not written. */
typedef struct {
    const cd_node *node;
    size_t node_number;
    bool training;
    cd_tensor in[CD_MAX_INPUTS], out, in_gradient[CD_MAX_INPUTS], out_gradient;
    float *weight, *bias, *mean, *variance, *weight_gradient, *bias_gradient;
    float *saved; /* from forward to backward: two floats for each image and padded channel */
} cd_call;

/* For the batch's channels, which are in the order that the network takes. */
typedef struct {
    float mean[3], std[3];
} cd_normalization;

typedef struct {
    const int *class_of_label;
    int top_k;     /* the most positives of an instance */
    int max_masks; /* in a batch; 0 for all */
    cp_random random;
} cd_loss_options;

enum { CD_MAX_TOP_K = 32 };

typedef struct {
    float *weights, *gradients, *first_moments, *second_moments;
    float *averages; /* may be NULL */
    size_t ends[CD_GROUPS];
} cd_weights;

typedef struct {
    bool sgd;
    float rate, decay, beta1, beta2; /* beta1 is SGD's momentum */
    float max_norm;                  /* 0 for no clipping */
    float average_momentum;
    int64_t step; /* from 1 */
} cd_update;

typedef struct {
    double loss_cls, loss_bbox, loss_mask;
    double gradient_norm; /* before clipping; if it is not finite, the update changed nothing */
    int positives, unmatched;
} cd_losses;

typedef enum { CD_NMS, CD_SOFT_NMS } cd_suppression;

typedef struct {
    float score_threshold, iou_threshold;
    cd_suppression suppression;
    int candidates, max_detections;
    int width, height; /* boxes are clipped to these */
} cd_detect_options;

typedef struct {
    float box[4], score;
    int label, prior;
} cd_found;

typedef struct {
    const char *name;

    /* For the plan, so these need no device. */
    size_t (*workspace_bytes)(const cd_capacity *capacity);
    size_t (*runtime_bytes)(const cd_capacity *capacity); /* what its libraries take for themselves */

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

    /* Takes uint8 NCHW images with packed masks at CD_TARGET_STRIDE, which stay valid until `wait`. */
    void (*load)(cd_device *device, const cp_batch *batch, const cd_normalization *normalization,
                 cd_tensor image);

    void (*forward[CD_OPS])(cd_device *device, const cd_call *call);
    void (*backward[CD_OPS])(cd_device *device, const cd_call *call);
    void (*add)(cd_device *device, cd_tensor to, cd_tensor from);

    /* Assigns, and overwrites `gradients` with those of the three losses of the batch that was loaded. */
    void (*losses)(cd_device *device, const cd_head *head, const cd_head *gradients,
                   const cd_loss_options *options);
    void (*update)(cd_device *device, const cd_weights *weights, const cd_update *update);

    /* For a batch of one; the results are in the host's memory on return. `detect` gives the best first. */
    int (*detect)(cd_device *device, const cd_head *head, const cd_detect_options *options, cd_found *found);
    void (*mask_logits)(cd_device *device, const cd_head *head, int prior, float *logits);
} cd_backend;

extern const cd_backend cd_cpu_backend;

/* `device` is "auto", "cpu", "cuda:N" or NULL. */
cp_status cd_choose_backend(const char *device, const cd_backend **backend, cp_error *error);

#endif
