/* The CUDA back end. Tensors are [batch, height, width, channels], in the capacity's precision; weights and
 * all arithmetic of our own are float32. No sum of ours depends on the order of threads. */
#ifndef CD_CUDA_DEVICE_H
#define CD_CUDA_DEVICE_H

#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "model/runtime/gpu_layout.h"

enum { CD_CACHED_SHAPES = 16, CD_MOST_PINS = 8, CD_FIRST_RUNS = 1024 };

typedef struct cd_convolution cd_convolution;

/* What is kept for one shape of batch. */
typedef struct {
    cd_shape shape;
    bool training;
    uint64_t last_used;           /* 0 if it is empty */
    cd_convolution *convolutions; /* for each node, prepared at its first use */
    bool has_run;
    int graph_kind;
    cudaGraphExec_t graph;
} cd_cached_shape;

typedef enum { CD_DIRECT, CD_CAPTURING, CD_REPLAYING } cd_mode;

/* Pinned, so that a graph can copy from it. */
typedef struct {
    cd_gpu_step step;
    cd_gpu_results results;
    cd_run runs[CD_GPU_RUNS];
    double exchange[1 << 17]; /* for sums through MPI */
    int *class_of_label;
} cd_host_side;

struct cd_device {
    cd_capacity capacity;
    int multiprocessors;
    cudaStream_t stream, upload_stream;
    cudaEvent_t uploaded;
    cudnnHandle_t cudnn;
    void *block;
    cd_gpu_layout layout;
    size_t *filter_offsets; /* for each node */
    cd_host_side *host;
    void *pins[CD_MOST_PINS];
    int pin_count;
    struct {
        void *library, *ranks; /* the communicator is NULL if sums go through the host */
        int (*sum)(const void *from, void *to, size_t count, int type, int op, void *ranks,
                   cudaStream_t stream);
    } nccl;

    int current;            /* which of the layout's batches is in use */
    const cp_batch *staged; /* the host's batch that is going into the other */
    cd_cached_shape shape_cache[CD_CACHED_SHAPES], *bound;
    uint64_t bind_count;
    cd_mode mode;
    cp_error failure;
};

/* Whether work should go to the stream: a replayed step has all of its own already. */
static inline bool cd_issuing(const cd_device *device)
{
    return device->failure.status == CP_OK && device->mode != CD_REPLAYING;
}

/* device.c. These keep the first failure, and return whether there has been none. */
bool cd_cuda_ok(cd_device *device, cudaError_t result, const char *call);
bool cd_cudnn_ok(cd_device *device, cudnnStatus_t result, const char *call);
void cd_cuda_fail(cd_device *device, cp_status status, const char *format, ...) CP_PRINTF(3);

/* The call is left out once anything has failed. */
#define CD_CUDA(device, function, ...) \
    ((device)->failure.status == CP_OK && cd_cuda_ok(device, function(__VA_ARGS__), #function))
#define CD_CUDNN(device, function, ...) \
    ((device)->failure.status == CP_OK && cd_cudnn_ok(device, function(__VA_ARGS__), #function))

/* The caller may have moved this thread to another GPU, or be on a new thread. */
bool cd_cuda_enter(cd_device *device);

/* In stream order. */
void cd_cuda_send(cd_device *device, void *to, const void *host, size_t bytes);
void cd_cuda_zero(cd_device *device, void *to, size_t bytes);

/* Complete on return. */
bool cd_cuda_fetch(cd_device *device, void *host, const void *from, size_t bytes);

extern const cd_backend cd_cuda_backend;

/* bindings.c */
void cd_cuda_bind(cd_device *device, cd_shape shape, bool training);
void cd_cuda_evict(cd_device *device, cd_cached_shape *cached);
void cd_cuda_begin_step(cd_device *device, int kind);
void cd_cuda_end_step(cd_device *device);

/* collective.c */
void cd_cuda_join(cd_device *device);
void cd_cuda_leave(cd_device *device);
void cd_cuda_all_reduce(cd_device *device, void *values, size_t count,
                        bool doubles); /* in place, in stream order */

/* upload.c */
void cd_cuda_pin(cd_device *device, void *buffer, size_t bytes);
void cd_cuda_unpin_all(cd_device *device);
void cd_cuda_stage(cd_device *device, const cp_batch *batch);
void cd_cuda_load(cd_device *device, const cp_batch *batch, const cd_normalization *normalization,
                  cd_tensor image);

/* convolution.c */
cd_convolution *cd_cuda_convolutions_create(const cd_device *device);
void cd_cuda_convolutions_free(cd_device *device, cd_convolution *convolutions);

/* The rest launch kernels. */
typedef void cd_cuda_operation(cd_device *device, const cd_call *call);
cd_cuda_operation cd_cuda_conv_forward, cd_cuda_conv_backward, cd_cuda_norm_forward, cd_cuda_norm_backward,
    cd_cuda_concat_forward, cd_cuda_concat_backward, cd_cuda_max_pool_forward, cd_cuda_max_pool_backward,
    cd_cuda_enlarge_forward, cd_cuda_enlarge_backward, cd_cuda_attention_forward, cd_cuda_attention_backward;

/* filters.cu */
void cd_cuda_pack_filters(cd_device *device, const cd_call *call, cd_tensor filters);
void cd_cuda_add_filter_gradient(cd_device *device, const cd_call *call, cd_tensor gradient);
void cd_cuda_depthwise_forward(cd_device *device, const cd_call *call, cd_tensor filters);
void cd_cuda_depthwise_backward(cd_device *device, const cd_call *call, cd_tensor filters);
cd_cuda_operation cd_cuda_bias_forward, cd_cuda_bias_backward;

/* spatial.cu */
void cd_cuda_normalize(cd_device *device, const cd_normalization *normalization, cd_tensor image);
void cd_cuda_add(cd_device *device, cd_tensor to, cd_tensor from);

/* assigner.cu, losses.cu and mask_loss.cu */
void cd_cuda_assign(cd_device *device, const cd_head *head);
void cd_cuda_losses(cd_device *device, const cd_head *head, const cd_head *gradients,
                    const cd_loss_options *options);
void cd_cuda_mask_loss(cd_device *device, const cd_head *head, const cd_head *gradients);

/* update.cu */
void cd_cuda_update(cd_device *device, const cd_weights *weights, const cd_update *update);

/* detect.cu */
int cd_cuda_detect(cd_device *device, const cd_head *head, const cd_detect_options *options,
                   cd_scored_box *found);
void cd_cuda_mask(cd_device *device, const cd_head *head, int prior, const cd_mask_frame *frame, cp_rle *rle);

#ifdef __cplusplus
}
#endif

#endif
