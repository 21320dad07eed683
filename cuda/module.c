/* What the module exports. */
#include "model/runtime/gpu_module.h"

#include <stdio.h>

#include "device.h"

static cp_status explain(cudaError_t result, cp_error *error)
{
    int driver, runtime;
    if (result == cudaErrorNoDevice)
        return cp_fail(error, CP_ERROR_ARGUMENT, "CUDA sees no GPU (CUDA_VISIBLE_DEVICES can hide them)");
    if (result == cudaErrorInsufficientDriver && cudaDriverGetVersion(&driver) == cudaSuccess &&
        cudaRuntimeGetVersion(&runtime) == cudaSuccess)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "the NVIDIA driver serves CUDA %d.%d, and this build needs %d; update the driver",
                       driver / 1000, driver % 1000 / 10, runtime / 1000);
    return cp_fail(error, CP_ERROR_ARGUMENT, "CUDA does not start (%s); check nvidia-smi",
                   cudaGetErrorString(result));
}

static cp_status count_gpus(int *count, cp_error *error)
{
    cudaError_t result = cudaGetDeviceCount(count);
    if (result == cudaSuccess && *count > 0)
        return CP_OK;
    *count = 0;
    return explain(result == cudaSuccess ? cudaErrorNoDevice : result, error);
}

static cp_status describe(int gpu_index, cd_gpu *gpu, cp_error *error)
{
    struct cudaDeviceProp properties;
    cudaError_t result = cudaGetDeviceProperties(&properties, gpu_index);
    if (result == cudaSuccess)
        result = cudaDeviceGetPCIBusId(gpu->bus, (int)sizeof gpu->bus, gpu_index);
    if (result != cudaSuccess)
        return explain(result, error);
    snprintf(gpu->name, sizeof gpu->name, "%s", properties.name);
    gpu->major = properties.major;
    gpu->minor = properties.minor;
    memcpy(gpu->uuid, properties.uuid.bytes, sizeof gpu->uuid);
    gpu->resident_threads = properties.multiProcessorCount * properties.maxThreadsPerMultiProcessor;
    gpu->has_code = cd_cuda_has_code_for(gpu->major, gpu->minor);
    gpu->total_bytes = properties.totalGlobalMem;
    return CP_OK;
}

/* Since CUDA 12, cudaSetDevice creates the context. Opening the device reports any failure. */
static bool make_context(int gpu_index)
{
    if (cudaSetDevice(gpu_index) == cudaSuccess)
        return true;
    (void)cudaGetLastError();
    return false;
}

CP_API const cd_gpu_module cd_cuda_module = {
    .version = CP_VERSION,
    .layout = CD_MODULE_LAYOUT,
    .count = count_gpus,
    .describe = describe,
    .make_context = make_context,
    .backend = &cd_cuda_backend,
};
