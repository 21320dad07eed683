/* The CPU back end. Its threads come from OpenMP. */
#ifndef CD_MODEL_CPU_DEVICE_H
#define CD_MODEL_CPU_DEVICE_H

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "model/cpu/free_cores.h"
#include "model/cpu/twins.h"
#include "model/runtime/backend.h"

#define PARALLEL_FOR(device) _Pragma("omp parallel for schedule(static) num_threads(device->threads)")

struct cd_device {
    cd_capacity capacity;
    void *scratch; /* each call divides it anew */
    size_t block_bytes;

    /* Sums are divided for the capacity's threads, so results do not depend on how many are running. */
    int threads; /* fewer than those while other processes keep cores busy */
    cd_core_watch cores;
    const cp_batch *batch;
    cd_losses losses;
};

/* Sums over the ranks, if there are several. */
static inline void cd_cpu_all_reduce(const cd_device *device, double *values, size_t count)
{
    if (device->capacity.world)
        cd_all_reduce_sum(device->capacity.world, values, count);
}

/* ---- Single numbers of a feature map, in either precision ---- */

static inline size_t cd_element_index(cd_tensor map, int image, int pixel, int channel)
{
    size_t number = (size_t)image * cd_tensor_pixels(map) + (size_t)pixel;
    return number * (size_t)cd_padded_channels(map.channels) + (size_t)channel;
}

static inline float cd_get(cd_tensor map, int image, int pixel, int channel)
{
    size_t index = cd_element_index(map, image, pixel, channel);
    if (map.precision == CD_FLOAT32)
        return map.data[index];
    uint32_t bits = (uint32_t)((const uint16_t *)map.data)[index] << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline void cd_get_channels(cd_tensor map, int image, int pixel, int first, int count, float *values)
{
    for (int i = 0; i < count; i++)
        values[i] = cd_get(map, image, pixel, first + i);
}

/* Rounds to the nearest, with ties to even. */
static inline uint16_t cd_to_bfloat16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline void cd_set(cd_tensor map, int image, int pixel, int channel, float value)
{
    size_t index = cd_element_index(map, image, pixel, channel);
    if (map.precision == CD_FLOAT32)
        map.data[index] = value;
    else
        ((uint16_t *)map.data)[index] = cd_to_bfloat16(value);
}

/* Sets `threads` to the cores that other work leaves free. It is cheap, and may be called between any two
 * kernels. */
void cd_cpu_take_free_cores(cd_device *device);

/* The parts of cd_backend that all twins share. */
size_t cd_cpu_workspace_bytes(const cd_backend *backend, const cd_capacity *capacity);
size_t cd_cpu_runtime_bytes(const cd_capacity *capacity);
cp_status cd_cpu_open(const cd_backend *backend, const cd_capacity *capacity, size_t bytes,
                      cd_device **device, void **block, cp_error *error);
void cd_cpu_close(cd_device *device);
void cd_cpu_bind(cd_device *device, cd_shape shape, bool training);
cp_status cd_cpu_wait(cd_device *device, cd_losses *losses, cp_error *error);

void TWIN(cd_cpu_load)(cd_device *device, const cp_batch *batch, const cd_normalization *normalization,
                       cd_tensor image);
void TWIN(cd_cpu_update)(cd_device *device, const cd_weights *weights, const cd_update *update);

extern const cd_backend CD_ALL_TWINS(cd_cpu_backend);

#endif
