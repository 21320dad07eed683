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

#include "model/ops/operations.h"
#include "model/runtime/gpu_layout.h"

/* Fewer shapes keep a CUDA graph than keep cuDNN's algorithms, since a graph takes device memory. */
enum { CD_CACHED_SHAPES = 128, CD_GRAPH_SHAPES = 16 };
enum { CD_MOST_PINS = 8 };

/* What is kept for one shape of batch. */
typedef struct {
    cd_shape shape;
    bool training;
    cd_node_states states; /* such as cuDNN's descriptors */
    bool has_run;
    int graph_kind;
    cudaGraphExec_t graph;
} cd_cached_shape;

typedef enum { CD_DIRECT, CD_CAPTURING, CD_REPLAYING } cd_mode;

/* One convolution's filters, in the weights' layout and in cuDNN's. */
typedef struct {
    const float *weights;
    const float *norm_weight, *variance; /* NULL without a norm */
    float *packed;
    int outputs, packed_outputs;
    int inputs; /* of a group */
    short side;
    bool grouped;
} cd_filter_copy;

/* Where their gradient goes, once cuDNN has written it over the packed ones. */
typedef struct {
    cd_filter_copy copy;
    float *of_weights, *of_norm_weight;
} cd_filter_gradient;

enum { CD_MOST_ARGUMENT_BYTES = 4096 }; /* of a kernel */
enum { CD_MOST_FILTER_GRADIENTS = 63 };

typedef struct {
    cd_filter_gradient gradients[CD_MOST_FILTER_GRADIENTS];
    size_t count;
} cd_filter_gradient_list;

/* How cuDNN's algorithms were chosen, over all shapes. notes.c reports it. */
typedef struct {
    size_t passes, slower_for_determinism, slower_for_workspace, nondeterministic;
    size_t most_wanted_bytes; /* of workspace */
    double search_seconds;
    unsigned given_notes;
} cd_findings;

/* Pinned, so that a CUDA graph can copy from it. */
typedef struct {
    cd_gpu_step step;
    cd_gpu_results results;
    double exchange[1 << 17]; /* for all-reduce through MPI */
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
    void **own; /* each node's memory on the GPU */
    cd_host_side *host;
    void *pins[CD_MOST_PINS];
    int pin_count;
    struct {
        void *library, *communicator; /* the latter is NULL if all-reduces go through the host */
        int (*all_reduce)(const void *from, void *to, size_t count, int type, int op, void *communicator,
                          cudaStream_t stream);
        cudaStream_t bucket_stream;
        cudaEvent_t bucket_ready, bucket_summed;
        bool summing_bucket; /* the main stream has yet to wait for one */
    } nccl;

    int current;               /* which of the layout's batches is in use */
    const void *staged_images; /* the host's images of the batch that is being uploaded to the other */
    cd_cached_shape shape_cache[CD_CACHED_SHAPES], *bound; /* the latest first */
    int shape_count;
    cd_mode mode;
    bool in_step;
    cd_filter_gradient_list packed_gradients; /* that the step has yet to unpack */
    cudaEvent_t time_marks[CD_TIME_MARKS];    /* each is made when it is first used */
    cd_findings findings;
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

#define CD_DECLARE_CUDA_KERNEL(name) extern const cd_kernel cd_cuda_##name;
CD_EACH_OPERATION(CD_DECLARE_CUDA_KERNEL)

/* shape_cache.c */
void cd_cuda_bind(cd_device *device, cd_shape shape, bool training);
void cd_cuda_evict(cd_device *device, cd_cached_shape *cached);
void cd_cuda_begin_step(cd_device *device, int kind, float *weights);
void cd_cuda_end_step(cd_device *device);

/* collectives.c. All-reduces are in place. A bucket's has its own stream, beside the backward pass. */
void cd_cuda_open_nccl(cd_device *device);
void cd_cuda_close_nccl(cd_device *device);
void cd_cuda_all_reduce(cd_device *device, void *values, size_t count, bool doubles);
void cd_cuda_start_bucket(cd_device *device, float *gradients, size_t count);

/* upload.c. Kernels find the batch and the options in the layout's step. */
void cd_cuda_pin(cd_device *device, void *buffer, size_t bytes);
void cd_cuda_unpin_all(cd_device *device);
void cd_cuda_stage(cd_device *device, const cp_batch *batch);
void cd_cuda_load(cd_device *device, const cp_batch *batch, const cd_normalization *normalization,
                  cd_tensor image);
void cd_cuda_send_loss_options(cd_device *device, const cd_loss_options *options);
void cd_cuda_send_detect_options(cd_device *device, const cd_detect_options *options);

/* ops/conv/filters.cu. Unpacking must come before anything reads the gradients of a step. */
void cd_cuda_pack_all_filters(cd_device *device, float *weights);
void cd_cuda_unpack_gradients(cd_device *device);

/* notes.c */
bool cd_cuda_take_note(cd_device *device, char *text, size_t size);

/* architectures.cu */
bool cd_cuda_has_code_for(int major, int minor);

/* timing.c */
void cd_cuda_mark_time(cd_device *device, int mark);
double cd_cuda_seconds_between(cd_device *device, int first_mark, int second_mark);
void cd_cuda_free_time_marks(cd_device *device);

/* normalize.cu */
void cd_cuda_normalize(cd_device *device, const cd_normalization *normalization, cd_tensor image);

/* optimizer.cu */
void cd_cuda_update(cd_device *device, const cd_weights *weights, const cd_update *update);

#ifdef __cplusplus
}
#endif

#endif
