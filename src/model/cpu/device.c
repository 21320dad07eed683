#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "model/cpu/kernels.h"
#include "model/graph/program.h"

const cd_cpu_kernels *cd_cpu_kernels_for(unsigned cpu)
{
#if CP_HAVE_AVX2
    if (cpu & CP_CPU_AVX2)
        return &cd_kernels_avx2;
#endif
    (void)cpu;
    return &cd_kernels_portable;
}

void cd_gather_mask_inputs(const cd_mask_inputs *inputs, const cd_head *head, int image)
{
    cd_tensor features = head->mask_features;
    size_t stride = (size_t)cd_head_mask_stride(head), pixels = cd_tensor_pixels(features),
           width = (size_t)features.width;
    for (size_t pixel = 0; pixel < pixels; pixel++) {
        size_t row = pixel / width;
        inputs->planes[pixel] = (float)(pixel % width * stride);
        inputs->planes[pixels + pixel] = (float)(row * stride);
        for (int k = 0; k < CD_PROTOTYPES; k++)
            inputs->planes[(size_t)(2 + k) * pixels + pixel] = *cd_element(features, image, (int)pixel, k);
    }
}

void cd_gather_kernel(const cd_head *head, int image, cd_prior prior, float kernel[CD_KERNEL_FLOATS])
{
    for (int k = 0; k < CD_KERNEL_FLOATS; k++)
        kernel[k] = *cd_element(head->kernels[prior.level], image, prior.pixel, k);
}

/* A norm keeps two sums for each chunk. */
static size_t chunk_sum_bytes(cd_tensor tensor)
{
    return cd_tensor_bytes((cd_tensor){
        .batch = tensor.batch, .channels = tensor.channels, .height = cd_chunks(tensor), .width = 2});
}

static size_t workspace_bytes(const cd_capacity *capacity)
{
    size_t bytes = CP_MAX(cd_losses_workspace(capacity), cd_detect_workspace(capacity));
    bytes = CP_MAX(bytes, cd_convolution_workspace(capacity));
    for (size_t i = 0; i < capacity->graph->value_count; i++) {
        bytes =
            CP_MAX(bytes, chunk_sum_bytes(cd_value_tensor(capacity->graph->values[i], capacity->training)));
        bytes =
            CP_MAX(bytes, chunk_sum_bytes(cd_value_tensor(capacity->graph->values[i], capacity->predicting)));
    }
    return bytes;
}

/* oneDNN's code, as far as it is touched, and the 1,024 compiled primitives that its cache may hold. */
static size_t runtime_bytes(const cd_capacity *capacity)
{
    return 80 * CP_MIB + (size_t)capacity->threads * 256 * CP_KIB;
}

static void close_device(cd_device *device)
{
    cd_convolutions_free(device->convolutions);
    cp_pages_free(device->workspace, device->block_bytes);
    free(device);
}

static cp_status open_device(const cd_capacity *capacity, size_t bytes, cd_device **device, void **block,
                             cp_error *error)
{
    cd_device *made = *device = cp_alloc(1, sizeof *made);
    if (!made)
        return cp_fail_memory(error, "the device");
    *made = (cd_device){.capacity = *capacity,
                        .kernels = cd_cpu_kernels_for(cp_cpu_features()),
                        .workspace = *block = cp_pages_alloc(bytes),
                        .workspace_bytes = workspace_bytes(capacity),
                        .block_bytes = bytes,
                        .threads = capacity->threads,
                        .cores = cd_watch_cores()};
    /* oneDNN crashes if it runs out, so its allowance must be there too. */
    void *allowance = cp_pages_alloc(runtime_bytes(capacity));
    cp_pages_free(allowance, runtime_bytes(capacity));
    if (!made->workspace || !allowance)
        return cp_fail(error, CP_ERROR_MEMORY,
                       "out of memory for the model's %s; use a smaller batch, size or model",
                       cp_format_size(bytes).text);
    return cd_convolutions_create(capacity->graph, &made->convolutions, error);
}

static void take_free_cores(cd_device *device)
{
    int cores = cd_free_cores(&device->cores);
    device->threads = CP_MIN(device->capacity.threads, cores);
    omp_set_num_threads(device->threads);
}

/* oneDNN takes its thread count from OpenMP's settings for the calling thread, which `wait` puts back. It
 * hangs if OpenMP then grants fewer, as OMP_DYNAMIC allows. */
static void bind(cd_device *device, cd_shape shape, bool training)
{
    device->callers_threads = omp_get_max_threads();
    device->callers_dynamic = omp_get_dynamic();
    omp_set_dynamic(false);
    take_free_cores(device);
    cd_convolutions_bind(device, shape, training);
}

static cp_status wait_for_device(cd_device *device, cd_losses *losses, cp_error *error)
{
    if (device->callers_threads) {
        omp_set_num_threads(device->callers_threads);
        omp_set_dynamic(device->callers_dynamic);
    }
    device->callers_threads = 0;
    if (losses)
        *losses = device->losses;
    return device->failure.status == CP_OK
               ? CP_OK
               : cp_fail(error, device->failure.status, "%s", device->failure.message);
}

static void copy(cd_device *device, float *to, const float *from, size_t count)
{
    (void)device;
    memcpy(to, from, count * sizeof *to);
}

static void clear(cd_device *device, float *floats, size_t count)
{
    (void)device;
    memset(floats, 0, count * sizeof *floats);
}

static void all_reduce(cd_device *device, float *floats, size_t count)
{
    device->capacity.world->mpi->sum(floats, count, false);
}

/* As in MMDetection, padding is zero after normalising. */
static void load(cd_device *device, const cp_batch *batch, const cd_normalization *normalization,
                 cd_tensor image)
{
    device->batch = batch;
#pragma omp parallel for schedule(static) num_threads(device->threads)
    for (int row = 0; row < image.batch * image.height; row++) {
        int sample = row / image.height, y = row % image.height;
        float *out = memset(cd_element(image, sample, y * image.width, 0), 0,
                            (size_t)image.width * CD_BLOCK * sizeof(float));
        for (int c = 0; c < 3 && y < batch->sizes[2 * sample]; c++) {
            const uint8_t *in =
                (const uint8_t *)batch->images +
                ((size_t)(3 * sample + c) * (size_t)batch->height + (size_t)y) * (size_t)batch->width;
            for (int x = 0; x < batch->sizes[2 * sample + 1]; x++)
                out[x * CD_BLOCK + c] = ((float)in[x] - normalization->mean[c]) / normalization->std[c];
        }
    }
}

/* Convolutions come often enough to notice other work within a step. */
static void conv_forward(cd_device *device, const cd_call *call)
{
    take_free_cores(device);
    cd_convolutions_follow_threads(device);
    cd_conv_forward(device, call);
}

static void conv_backward(cd_device *device, const cd_call *call)
{
    take_free_cores(device);
    cd_convolutions_follow_threads(device);
    cd_conv_backward(device, call);
}

static void forward(cd_device *device, const cd_call *call)
{
    device->kernels->forward[call->node->op](device, call);
}

static void backward(cd_device *device, const cd_call *call)
{
    device->kernels->backward[call->node->op](device, call);
}

static void add(cd_device *device, cd_tensor to, cd_tensor from)
{
    device->kernels->add(device, to, from);
}

static void update(cd_device *device, const cd_weights *weights, const cd_update *step)
{
    if (device->failure.status == CP_OK)
        device->kernels->update(device, weights, step);
}

const cd_backend cd_cpu_backend = {
    .workspace_bytes = workspace_bytes,
    .runtime_bytes = runtime_bytes,
    .open = open_device,
    .close = close_device,
    .bind = bind,
    .wait = wait_for_device,
    .write = copy,
    .read = copy,
    .clear = clear,
    .all_reduce = all_reduce,
    .load = load,
    .forward = {conv_forward, forward, forward, forward, forward, forward, forward},
    .backward = {conv_backward, backward, backward, backward, backward, backward, backward},
    .add = add,
    .losses = cd_cpu_losses,
    .update = update,
    .detect = cd_cpu_detect,
    .mask = cd_cpu_mask,
};
