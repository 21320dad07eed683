/* The GPUs that STAND_IN_GPUS describes, as the runtime and NVML show them. */
#include <stdio.h>
#include <unistd.h>

#include "stand_in.h"

enum { MIB = 1 << 20, CONTEXT_MIB = 64, OLD_DRIVER_VERSION = 11000 };
#define BUS_ID_FORMAT "0000:%02X:00.0"

gpu gpus[MAX_GPUS];
_Thread_local int current_gpu;
static int gpu_count;
static bool driver_is_old;

static void read_gpus(void)
{
    const char *text = getenv("STAND_IN_GPUS");
    if (!text)
        text = "8.6:8192:8000";
    driver_is_old = !strcmp(text, "old-driver");
    while (*text && !driver_is_old) {
        gpu next = {0};
        int length = 0;
        if (gpu_count == MAX_GPUS || sscanf(text, "%d.%d:%zu:%zu%n", &next.major, &next.minor,
                                            &next.total_bytes, &next.free_bytes, &length) != 4)
            die("STAND_IN_GPUS: cannot use `%s`", text);
        next.total_bytes *= MIB;
        next.free_bytes *= MIB;
        gpus[gpu_count++] = next;
        text += length + (text[length] == ',');
    }
}

static cudaError_t driver_state(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_gpus);
    return driver_is_old ? cudaErrorInsufficientDriver : gpu_count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t check_driver(void)
{
    return driver_state() ? fail(driver_state()) : cudaSuccess;
}

cudaError_t touch_current_gpu(void)
{
    static bool has_context[MAX_GPUS];
    gpus[current_gpu].touched = true;
    if (has_context[current_gpu])
        return cudaSuccess;
    const char *mib = getenv("STAND_IN_CONTEXT");
    size_t bytes = (mib ? strtoul(mib, NULL, 10) : CONTEXT_MIB) * MIB;
    if (gpus[current_gpu].free_bytes < bytes)
        return fail(cudaErrorMemoryAllocation);
    gpus[current_gpu].free_bytes -= bytes;
    has_context[current_gpu] = true;
    return cudaSuccess;
}

static cudaError_t check_ordinal(int device)
{
    return device >= 0 && device < gpu_count ? cudaSuccess : fail(cudaErrorInvalidDevice);
}

cudaError_t cudaGetDeviceCount(int *count)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_DRIVER);
    *count = gpu_count;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_DRIVER);
    TRY(check_ordinal(device));
    const gpu *chosen = &gpus[device];
    *properties = (struct cudaDeviceProp){.name = "Host stand-in",
                                          .totalGlobalMem = chosen->total_bytes,
                                          .major = chosen->major,
                                          .minor = chosen->minor,
                                          .multiProcessorCount = 2,
                                          .maxThreadsPerMultiProcessor = 1024};
    const int identity[] = {device + 1, getenv("STAND_IN_OWN_GPUS") ? getpid() : 0};
    memcpy(properties->uuid.bytes, identity, sizeof identity);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *bus_id, int length, int device)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_DRIVER);
    TRY(check_ordinal(device));
    if (length <= 0 || snprintf(bus_id, (size_t)length, BUS_ID_FORMAT, (unsigned)device) >= length)
        return misuse(cudaErrorInvalidValue, "%d bytes are too few", length);
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_DRIVER);
    TRY(check_ordinal(device));
    current_gpu = device;
    return touch_current_gpu();
}

cudaError_t cudaDriverGetVersion(int *version)
{
    BEGIN_CALL(CAN_FAIL);
    *version = driver_state() == cudaErrorInsufficientDriver ? OLD_DRIVER_VERSION : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
    BEGIN_CALL(CAN_FAIL);
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT);
    *free_bytes = gpus[current_gpu].free_bytes;
    *total_bytes = gpus[current_gpu].total_bytes;
    return cudaSuccess;
}

/* NVML has no header here, because callers look it up by name. It touches no GPU. */
enum { NVML_SUCCESS = 0, NVML_ERROR_UNINITIALIZED = 1, NVML_ERROR_NOT_FOUND = 6 };

typedef struct {
    unsigned long long total, free, used;
} nvml_memory;

#pragma GCC visibility push(default)
int nvmlInit_v2(void);
int nvmlShutdown(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, gpu **device);
int nvmlDeviceGetMemoryInfo(gpu *device, nvml_memory *memory);
#pragma GCC visibility pop

static int nvml_users;

int nvmlInit_v2(void)
{
    LOCK_UNTIL_RETURN;
    driver_state();
    counters.nvml_starts++;
    nvml_users++;
    return NVML_SUCCESS;
}

int nvmlShutdown(void)
{
    LOCK_UNTIL_RETURN;
    if (!nvml_users)
        return NVML_ERROR_UNINITIALIZED;
    nvml_users--;
    return NVML_SUCCESS;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, gpu **device)
{
    LOCK_UNTIL_RETURN;
    unsigned bus;
    if (!nvml_users)
        return NVML_ERROR_UNINITIALIZED;
    if (sscanf(bus_id, BUS_ID_FORMAT, &bus) != 1 || bus >= (unsigned)gpu_count)
        return NVML_ERROR_NOT_FOUND;
    *device = &gpus[bus];
    return NVML_SUCCESS;
}

int nvmlDeviceGetMemoryInfo(gpu *device, nvml_memory *memory)
{
    LOCK_UNTIL_RETURN;
    if (!nvml_users)
        return NVML_ERROR_UNINITIALIZED;
    *memory =
        (nvml_memory){device->total_bytes, device->free_bytes, device->total_bytes - device->free_bytes};
    return NVML_SUCCESS;
}
