/* What every call has in common: the lock, errors, planted failures and the counters. */
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "stand_in.h"

enum { EXIT_LEAKED = 23 };

call_counters counters;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *call_name;
static _Thread_local cudaError_t last_error;

int take_lock(void)
{
    return pthread_mutex_lock(&lock);
}

void release_lock(const int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&lock);
}

cudaError_t fail(cudaError_t error)
{
    return last_error = error;
}

cudaError_t misuse(cudaError_t error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "stand-in: %s: ", call_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    return fail(error);
}

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("stand-in: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *allocate_zeroed(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        die("the host is out of memory");
    return memory;
}

cudaError_t begin_call(const char *name, int traits)
{
    call_name = name;
    if (traits & CAN_FAIL) {
        const char *planted = getenv("STAND_IN_FAIL");
        counters.calls++;
        if (planted && strtoull(planted, NULL, 10) == counters.calls)
            return misuse(traits & ALLOCATES ? cudaErrorMemoryAllocation : cudaErrorUnknown,
                          "call %zu fails, as STAND_IN_FAIL asks", counters.calls);
    }
    if (traits & (NEEDS_DRIVER | NEEDS_CONTEXT))
        TRY(check_driver());
    if (traits & NEEDS_CONTEXT)
        TRY(touch_current_gpu());
    return traits & (NOT_IN_CAPTURE | ALLOCATES) ? forbid_in_capture() : cudaSuccess;
}

cudaError_t cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *cudaGetErrorString(cudaError_t error)
{
    switch (error) {
    case cudaSuccess:
        return "no error";
    case cudaErrorInvalidValue:
        return "invalid argument";
    case cudaErrorMemoryAllocation:
        return "out of memory";
    case cudaErrorInvalidConfiguration:
        return "invalid configuration argument";
    case cudaErrorInsufficientDriver:
        return "CUDA driver version is insufficient for CUDA runtime version";
    case cudaErrorNoDevice:
        return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
        return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle:
        return "invalid resource handle";
    case cudaErrorUnknown:
        return "unknown error";
    default:
        return "misuse, which the stand-in has printed";
    }
}

static void write_report(const char *path)
{
    FILE *file = fopen(path, "w");
    if (!file)
        die("cannot write %s", path);
    fputs("{\"touched\": [", file);
    for (int i = 0, listed = 0; i < MAX_GPUS; i++)
        if (gpus[i].touched)
            fprintf(file, "%s%d", listed++ ? ", " : "", i);
    fputc(']', file);
#define WRITE(counter) fprintf(file, ", \"" #counter "\": %zu", counters.counter)
    WRITE(calls);
    WRITE(device_allocations);
    WRITE(device_bytes);
    WRITE(graph_launches);
    WRITE(graphs_instantiated);
    WRITE(kernel_launches);
    WRITE(launches_in_largest_graph);
    WRITE(nvml_starts);
    WRITE(algorithm_queries);
    WRITE(synchronizations);
    WRITE(pinned_upload_bytes);
    WRITE(pageable_upload_bytes);
    WRITE(overlapped_upload_bytes);
    fputs("}\n", file);
    fclose(file);
}

__attribute__((destructor)) static void at_exit(void)
{
    const char *path = getenv("STAND_IN_REPORT");
    if (path)
        write_report(path);
    if (report_leaks()) {
        fflush(NULL);
        _exit(EXIT_LEAKED);
    }
}
