/* All that a device must do. The engine owns the schedule and the memory plan; a back end only computes, and
 * knows no model. Pointers to floats are in the device's memory. Calls may return before their work is done,
 * and a failure sticks until `wait` reports it. */
#ifndef CD_MODEL_RUNTIME_BACKEND_H
#define CD_MODEL_RUNTIME_BACKEND_H

#include "cocoprep.h"
#include "model/ops/losses.h"
#include "model/runtime/kernel.h"
#include "model/runtime/ranks.h"

static inline bool cd_is_distributed(const cd_capacity *capacity)
{
    return capacity->world && capacity->world->mpi;
}

/* For the batch's channels, which are in the order that the network takes. */
typedef struct {
    float mean[3], std[3];
} cd_normalization;

typedef struct {
    float *weights, *gradients, *first_moments;
    float *second_moments, *ema; /* each may be NULL */
    size_t ends[CD_GROUPS];
} cd_weights;

/* One step of the optimiser, as in PyTorch, after the gradient g is clipped to max_norm:
 *
 *   SGD:    m = beta1 m + g + decay w;  w -= rate m
 *   AdamW:  m += (1 - beta1) (g - m);  v += (1 - beta2) (g^2 - v)
 *           w = w (1 - rate decay) - rate m / (1 - beta1^step) / (sqrt(v / (1 - beta2^step)) + 1e-8)
 *   EMA:    ema += ema_momentum (w - ema) */
typedef struct {
    bool sgd;
    float rate, decay, beta1, beta2;
    float max_norm; /* 0 for no clipping */
    float ema_momentum;
    int64_t step;     /* from 1 */
    float loss_scale; /* for float16: what to divide the gradients by; 0 for none */
} cd_update;

enum { CD_TIME_MARKS = 2048 };

typedef struct cd_backend cd_backend;
struct cd_backend {
    /* Ended by NULL, and matched to the graph's operations by name when a plan is made. The list is itself
     * NULL for a device that is only planned for. */
    const cd_kernel *const *kernels;

    /* 0 if the block is in the host's memory. Otherwise, what the device's libraries take of the device's,
     * besides a context. */
    size_t device_runtime_bytes;

    /* For the plan, so these need no device. */
    size_t (*workspace_bytes)(const cd_backend *backend, const cd_capacity *capacity);
    size_t (*runtime_bytes)(const cd_capacity *capacity); /* what its libraries take of the host's */

    /* Takes one zeroed block of `bytes`, which starts with the workspace. */
    cp_status (*open)(const cd_backend *backend, const cd_capacity *capacity, size_t bytes,
                      cd_device **device, void **block, cp_error *error);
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

    /* Takes uint8 NCHW images with packed masks at the target stride, which stay valid until `wait`. It
     * writes image = (pixel - mean) / std, with zeros for padding, as in MMDetection. */
    void (*load)(cd_device *device, const cp_batch *batch, const cd_normalization *normalization,
                 cd_tensor image);

    void (*update)(cd_device *device, const cd_weights *weights, const cd_update *update);

    /* These may be NULL. A pinned buffer uploads without the host's help, and must outlive its pin. `stage`
     * starts the upload of a batch whose pinned arrays stay valid until its own `load` and `wait`; `load`
     * knows it by its images. */
    void (*pin)(cd_device *device, void *buffer, size_t bytes);
    void (*unpin_all)(cd_device *device);
    void (*stage)(cd_device *device, const cp_batch *batch);

    /* These two may be NULL. The calls between them are the same whenever the shape and `kind` are, but for
     * the contents of their options and of cd_update. A back end may therefore replay them as a CUDA graph.
     * They take their parameters from `weights`. The parameters' gradients need only be complete for
     * `update`, the all-reduces and `end_step`. */
    void (*begin_step)(cd_device *device, int kind, float *weights);
    void (*end_step)(cd_device *device);

    /* May be NULL. Starts to sum gradients beside the later work; the next `all_reduce` waits for it. */
    void (*start_all_reduce)(cd_device *device, float *gradients, size_t count);

    /* May be NULL. Writes the next reason why work is slower than it might be, if there is a new one. */
    bool (*take_note)(cd_device *device, char *text, size_t size);

    /* For the profile; NULL if the host's clock will do. A mark is set when the work before it is done, and
     * `seconds_between` waits for that. */
    void (*mark_time)(cd_device *device, int mark);
    double (*seconds_between)(cd_device *device, int first_mark, int second_mark);
};

/* `features` holds CP_CPU_ flags; 0 gives the portable kernels. NULL if the CPU lacks the precision. */
const cd_backend *cd_cpu_backend_for(unsigned features, cd_precision precision);

static inline const cd_backend *cd_cpu_backend(unsigned features)
{
    return cd_cpu_backend_for(features, CD_FLOAT32);
}

#endif
