/* The CPU back end. Tensors are [batch, channels / 8, height, width, 8], the layout of oneDNN's AVX2 kernels.
 * Threads come from OpenMP, as oneDNN's do, so that two pools do not fight for the cores. */
#ifndef CD_MODEL_CPU_DEVICE_H
#define CD_MODEL_CPU_DEVICE_H

#include "base/memory.h"
#include "model/cpu/free_cores.h"
#include "model/runtime/backend.h"

/* backend.c, optimizer.c and all of ops/ are compiled twice: as portable C, and as its twin for AVX2. This
 * keeps the names of the two apart. */
#ifdef CD_FOR_AVX2
#define TWIN(name) name##_avx2
#else
#define TWIN(name) name##_portable
#endif
#define CD_BOTH_TWINS(name) name##_portable, name##_avx2

#define PARALLEL_FOR(device) _Pragma("omp parallel for schedule(static) num_threads(device->threads)")

typedef struct cd_onednn cd_onednn;

struct cd_device {
    cd_capacity capacity;
    cd_onednn *onednn;
    cd_node_states states;
    void *scratch; /* each call divides it anew */
    size_t scratch_bytes, block_bytes;

    /* Work is divided for the capacity's threads, so results do not depend on how many are running. */
    int threads; /* fewer than those while other processes keep cores busy */
    cd_core_watch cores;
    int callers_threads, callers_dynamic; /* its OpenMP settings, while ours hold */
    const cp_batch *batch;
    cd_losses losses;
    cp_error failure;
};

/* Sums over the ranks, if there are several. */
static inline void cd_cpu_all_reduce(const cd_device *device, double *values, size_t count)
{
    if (device->capacity.world)
        cd_all_reduce_sum(device->capacity.world, values, count);
}

/* One image's pixels in one block of channels. */
static inline float *cd_plane(cd_tensor tensor, int image, int block)
{
    size_t plane = (size_t)image * (size_t)cd_blocks(tensor.channels) + (size_t)block;
    return tensor.data + plane * cd_tensor_pixels(tensor) * CD_BLOCK;
}

static inline float *cd_element(cd_tensor tensor, int image, int pixel, int channel)
{
    return cd_plane(tensor, image, channel / CD_BLOCK) + (size_t)pixel * CD_BLOCK + channel % CD_BLOCK;
}

/* Sets `threads` to the cores that other work leaves free. It is cheap, and may be called between any two
 * kernels. */
void cd_cpu_take_free_cores(cd_device *device);

/* The parts of cd_backend that both twins share. */
size_t cd_cpu_workspace_bytes(const cd_backend *backend, const cd_capacity *capacity);
size_t cd_cpu_runtime_bytes(const cd_capacity *capacity);
cp_status cd_cpu_open(const cd_backend *backend, const cd_capacity *capacity, size_t bytes,
                      cd_device **device, void **block, cp_error *error);
void cd_cpu_close(cd_device *device);
void cd_cpu_bind(cd_device *device, cd_shape shape, bool training);
cp_status cd_cpu_wait(cd_device *device, cd_losses *losses, cp_error *error);
void cd_cpu_load(cd_device *device, const cp_batch *batch, const cd_normalization *normalization,
                 cd_tensor image);

typedef void cd_cpu_update_fn(cd_device *device, const cd_weights *weights, const cd_update *update);
cd_cpu_update_fn CD_BOTH_TWINS(cd_cpu_update);

extern const cd_backend CD_BOTH_TWINS(cd_cpu_backend);

#endif
