/* Opening and closing a GPU, failures, and plain copies. */
#include "device.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

void cd_cuda_fail(cd_device *device, cp_status status, const char *format, ...)
{
    if (device->failure.status != CP_OK)
        return;
    char text[800];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cp_error_set(&device->failure, status, "cuda:%d: %s", device->capacity.gpu_index, text);
}

static void fail_in(cd_device *device, const char *call, const char *why, bool out_of_memory)
{
    cd_cuda_fail(device, out_of_memory ? CP_ERROR_MEMORY : CP_ERROR_IO, "%s failed (%s); %s", call, why,
                 out_of_memory ? "free some memory, or use --amp or a smaller --batch-size"
                               : "`cocodet selftest` checks the GPU and its libraries");
}

bool cd_cuda_ok(cd_device *device, cudaError_t result, const char *call)
{
    if (result != cudaSuccess)
        fail_in(device, call, cudaGetErrorString(result), result == cudaErrorMemoryAllocation);
    return device->failure.status == CP_OK;
}

bool cd_cudnn_ok(cd_device *device, cudnnStatus_t result, const char *call)
{
    if (result != CUDNN_STATUS_SUCCESS) {
        /* cuDNN 8 and 9 have different statuses for a failed allocation, so it is told by its name. */
        const char *name = cudnnGetErrorString(result);
        fail_in(device, call, name, strstr(name, "ALLOC") != NULL);
    }
    return device->failure.status == CP_OK;
}

/* Also after a failure, since cleaning up on another GPU would make a context there. */
bool cd_cuda_enter(cd_device *device)
{
    return cd_cuda_ok(device, cudaSetDevice(device->capacity.gpu_index), "cudaSetDevice");
}

void cd_cuda_send(cd_device *device, void *to, const void *host, size_t bytes)
{
    if (cd_issuing(device) && bytes)
        (void)CD_CUDA(device, cudaMemcpyAsync, to, host, bytes, cudaMemcpyHostToDevice, device->stream);
}

void cd_cuda_zero(cd_device *device, void *to, size_t bytes)
{
    if (cd_issuing(device) && bytes)
        (void)CD_CUDA(device, cudaMemsetAsync, to, 0, bytes, device->stream);
}

bool cd_cuda_fetch(cd_device *device, void *host, const void *from, size_t bytes)
{
    return CD_CUDA(device, cudaMemcpyAsync, host, from, bytes, cudaMemcpyDeviceToHost, device->stream) &&
           CD_CUDA(device, cudaStreamSynchronize, device->stream);
}

/* Failures are not reported here, and do not stop the rest from being freed. */
static void close_device(cd_device *device)
{
    if (device->stream) {
        cd_cuda_enter(device);
        cd_cuda_close_nccl(device);
        cd_cuda_unpin_all(device);
        for (int i = 0; i < CD_CACHED_SHAPES; i++)
            cd_cuda_evict(device, &device->shape_cache[i]);
        cd_cuda_free_time_marks(device);
        if (device->cudnn)
            cd_cudnn_ok(device, cudnnDestroy(device->cudnn), "cudnnDestroy");
        if (device->uploaded)
            cd_cuda_ok(device, cudaEventDestroy(device->uploaded), "cudaEventDestroy");
        if (device->upload_stream)
            cd_cuda_ok(device, cudaStreamDestroy(device->upload_stream), "cudaStreamDestroy");
        cd_cuda_ok(device, cudaStreamDestroy(device->stream), "cudaStreamDestroy");
        if (device->host)
            cd_cuda_ok(device, cudaFreeHost(device->host), "cudaFreeHost");
        if (device->block)
            cd_cuda_ok(device, cudaFree(device->block), "cudaFree");
    }
    free((void *)device->own);
    free(device);
}

/* Our kernels, like cuDNN's, count a tensor's elements in an int. */
static void check_sizes(cd_device *device)
{
    const cd_capacity *capacity = &device->capacity;
    for (int value = 0; value < (int)capacity->graph->value_count; value++) {
        size_t training = cd_tensor_elements(cd_value_tensor(capacity, value, capacity->training));
        size_t predicting = cd_tensor_elements(cd_value_tensor(capacity, value, capacity->predicting));
        if (CP_MAX(training, predicting) > INT32_MAX / 2)
            cd_cuda_fail(device, CP_ERROR_MEMORY,
                         "a feature map has over 2^30 elements; use a smaller --batch-size or size");
    }
}

static void take_block(cd_device *device, size_t bytes)
{
    cudaError_t result = cudaMalloc(&device->block, bytes);
    size_t free_bytes, total_bytes;
    if (result != cudaSuccess)
        (void)cudaGetLastError(); /* clears it, so that a retry with a smaller plan does not see it */
    if (result == cudaErrorMemoryAllocation && CD_CUDA(device, cudaMemGetInfo, &free_bytes, &total_bytes))
        cd_cuda_fail(device, CP_ERROR_MEMORY,
                     "out of memory for the model's %s, with %s free of %s; free some, or use --amp or a "
                     "smaller --batch-size",
                     cp_format_size(bytes).text, cp_format_size(free_bytes).text,
                     cp_format_size(total_bytes).text);
    if (!cd_cuda_ok(device, result, "cudaMalloc"))
        return;
    cd_cuda_zero(device, device->block, bytes);
    if (CD_CUDA(device, cudaStreamSynchronize, device->stream))
        cd_gpu_lay_out(&device->layout, device->own, &device->capacity, device->block);
}

static cp_status status_of(const cd_device *device, cp_error *error)
{
    return device->failure.status == CP_OK
               ? CP_OK
               : cp_fail(error, device->failure.status, "%s", device->failure.message);
}

static cp_status open_device(const cd_backend *backend, const cd_capacity *capacity, size_t bytes,
                             cd_device **opened, void **block, cp_error *error)
{
    (void)backend;
    cd_device *device = *opened = cp_alloc(1, sizeof *device);
    if (!device)
        return cp_fail_memory(error, "the device");
    device->capacity = *capacity;
    check_sizes(device);
    device->own = (void **)cp_alloc(capacity->graph->node_count + 1, sizeof(void *));
    if (!device->own)
        cd_cuda_fail(device, CP_ERROR_MEMORY, "the host is out of memory");
    struct cudaDeviceProp properties;
    if (CD_CUDA(device, cudaGetDeviceProperties, &properties, capacity->gpu_index) && cd_cuda_enter(device) &&
        CD_CUDA(device, cudaStreamCreateWithFlags, &device->stream, cudaStreamNonBlocking) &&
        CD_CUDA(device, cudaStreamCreateWithFlags, &device->upload_stream, cudaStreamNonBlocking) &&
        CD_CUDA(device, cudaEventCreateWithFlags, &device->uploaded, cudaEventDisableTiming) &&
        CD_CUDNN(device, cudnnCreate, &device->cudnn) &&
        CD_CUDNN(device, cudnnSetStream, device->cudnn, device->stream) &&
        CD_CUDA(device, cudaMallocHost, (void **)&device->host,
                sizeof *device->host + capacity->labels * sizeof(int))) {
        device->multiprocessors = properties.multiProcessorCount;
        device->host->class_of_label = (int *)(device->host + 1);
        take_block(device, bytes);
    }
    cd_cuda_open_nccl(device);
    *block = device->block;
    return status_of(device, error);
}

static cp_status wait_for_device(cd_device *device, cd_losses *losses, cp_error *error)
{
    cd_gpu_results *results = &device->host->results;
    if (cd_cuda_enter(device) && !losses)
        (void)CD_CUDA(device, cudaStreamSynchronize, device->stream);
    if (losses && cd_cuda_fetch(device, results, device->layout.results, sizeof *results))
        *losses = results->losses;
    return status_of(device, error);
}

static void write_floats(cd_device *device, float *to, const float *host, size_t count)
{
    cd_cuda_enter(device);
    cd_cuda_send(device, to, host, count * sizeof *to);
    (void)CD_CUDA(device, cudaStreamSynchronize, device->stream);
}

static void read_floats(cd_device *device, float *host, const float *from, size_t count)
{
    if (!cd_cuda_enter(device) || !cd_cuda_fetch(device, host, from, count * sizeof *from))
        memset(host, 0, count * sizeof *host);
}

static void clear(cd_device *device, float *floats, size_t count)
{
    cd_cuda_enter(device);
    cd_cuda_zero(device, floats, count * sizeof *floats);
}

static void all_reduce(cd_device *device, float *floats, size_t count)
{
    cd_cuda_enter(device);
    cd_cuda_unpack_gradients(device);
    cd_cuda_all_reduce(device, floats, count, false);
}

#define ADDRESS_OF(name) &cd_cuda_##name,
static const cd_kernel *const kernels[] = {CD_EACH_OPERATION(ADDRESS_OF) NULL};

const cd_backend cd_cuda_backend = {
    .kernels = kernels,
    .device_runtime_bytes = CD_GPU_LIBRARY_BYTES,
    .workspace_bytes = cd_gpu_workspace_bytes,
    .runtime_bytes = cd_gpu_host_bytes,
    .open = open_device,
    .close = close_device,
    .bind = cd_cuda_bind,
    .wait = wait_for_device,
    .write = write_floats,
    .read = read_floats,
    .clear = clear,
    .all_reduce = all_reduce,
    .start_all_reduce = cd_cuda_start_bucket,
    .take_note = cd_cuda_take_note,
    .load = cd_cuda_load,
    .pin = cd_cuda_pin,
    .unpin_all = cd_cuda_unpin_all,
    .stage = cd_cuda_stage,
    .begin_step = cd_cuda_begin_step,
    .end_step = cd_cuda_end_step,
    .mark_time = cd_cuda_mark_time,
    .seconds_between = cd_cuda_seconds_between,
    .update = cd_cuda_update,
};
