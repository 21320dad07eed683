#include "model/cpu/device.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "base/cpu.h"
#include "model/cpu/onednn.h"

const cd_backend *cd_cpu_backend(unsigned features)
{
#if CP_HAVE_AVX2
    if (features & CP_CPU_AVX2)
        return &cd_cpu_backend_avx2;
#endif
    (void)features;
    return &cd_cpu_backend_portable;
}

size_t cd_cpu_workspace_bytes(const cd_backend *backend, const cd_capacity *capacity)
{
    size_t most = 0;
    for (size_t node = 0; node < capacity->graph->node_count; node++) {
        const cd_kernel *kernel = cd_find_kernel(backend->kernels, capacity->graph->nodes[node].operation);
        cd_call calls[2];
        int count = kernel && kernel->scratch_bytes ? cd_largest_calls(capacity, node, calls) : 0;
        for (int i = 0; i < count; i++) {
            size_t bytes = kernel->scratch_bytes(&calls[i]);
            most = CP_MAX(most, bytes);
        }
    }
    return most;
}

/* oneDNN's code, as far as it is touched, and the 1,024 compiled primitives that its cache may hold. */
size_t cd_cpu_runtime_bytes(const cd_capacity *capacity)
{
    return 80 * CP_MIB + (size_t)capacity->threads * 256 * CP_KIB;
}

void cd_cpu_close(cd_device *device)
{
    cd_node_states_free(&device->states, device);
    cd_onednn_free(device->onednn);
    cp_pages_free(device->scratch, device->block_bytes);
    free(device);
}

cp_status cd_cpu_open(const cd_backend *backend, const cd_capacity *capacity, size_t bytes,
                      cd_device **device, void **block, cp_error *error)
{
    cd_device *made = *device = cp_alloc(1, sizeof *made);
    if (!made)
        return cp_fail_memory(error, "the device");
    *block = cp_pages_alloc(bytes);
    *made = (cd_device){.capacity = *capacity,
                        .states = cd_node_states_new(backend->kernels, capacity->graph),
                        .scratch = *block,
                        .scratch_bytes = cd_cpu_workspace_bytes(backend, capacity),
                        .block_bytes = bytes,
                        .threads = capacity->threads,
                        .cores = cd_watch_cores()};
    /* oneDNN crashes if it runs out, so its allowance must be there too. */
    void *allowance = cp_pages_alloc(cd_cpu_runtime_bytes(capacity));
    cp_pages_free(allowance, cd_cpu_runtime_bytes(capacity));
    if (!*block || !allowance || !made->states.block)
        return cp_fail(error, CP_ERROR_MEMORY,
                       "out of memory for the model's %s; use a smaller batch, size or model",
                       cp_format_size(bytes).text);
    return cd_onednn_start(&made->onednn, error);
}

void cd_cpu_take_free_cores(cd_device *device)
{
    int cores = cd_free_cores(&device->cores);
    device->threads = CP_MIN(device->capacity.threads, cores);
    omp_set_num_threads(device->threads);
}

/* oneDNN takes its thread count from OpenMP's settings for the calling thread, which `wait` puts back. It
 * hangs if OpenMP then grants fewer, as OMP_DYNAMIC allows. */
void cd_cpu_bind(cd_device *device, cd_shape shape, bool training)
{
    (void)shape, (void)training;
    device->callers_threads = omp_get_max_threads();
    device->callers_dynamic = omp_get_dynamic();
    omp_set_dynamic(false);
    cd_cpu_take_free_cores(device);
}

cp_status cd_cpu_wait(cd_device *device, cd_losses *losses, cp_error *error)
{
    if (device->callers_threads) {
        omp_set_num_threads(device->callers_threads);
        omp_set_dynamic(device->callers_dynamic);
    }
    device->callers_threads = 0;
    if (losses)
        *losses = device->losses;
    if (device->failure.status != CP_OK)
        return cp_fail(error, device->failure.status, "%s", device->failure.message);
    return CP_OK;
}

void cd_cpu_load(cd_device *device, const cp_batch *batch, const cd_normalization *normalization,
                 cd_tensor image)
{
    const uint8_t *pixels = batch->images;
    device->batch = batch;
    PARALLEL_FOR(device)
    for (int row = 0; row < image.batch * image.height; row++) {
        int sample = row / image.height;
        int y = row % image.height;
        float *out = cd_element(image, sample, y * image.width, 0);
        memset(out, 0, (size_t)image.width * CD_BLOCK * sizeof(float));
        for (int c = 0; c < 3 && y < batch->sizes[2 * sample]; c++) {
            size_t in_row = (size_t)(3 * sample + c) * (size_t)batch->height + (size_t)y;
            const uint8_t *in = pixels + in_row * (size_t)batch->width;
            for (int x = 0; x < batch->sizes[2 * sample + 1]; x++)
                out[x * CD_BLOCK + c] = ((float)in[x] - normalization->mean[c]) / normalization->std[c];
        }
    }
}
