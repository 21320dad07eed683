/* Holds a launch to the limits of a Turing GPU, checks its pointers and queues it. */
#include "sanitizer.h"
#include "stand_in.h"

enum {
    MAX_THREADS = 1024,
    MAX_BLOCK_Z = 64,
    MAX_GRID_Y_Z = 65535,
    MAX_ARGUMENT_BYTES = 4096,
    MAX_DYNAMIC_SHARED_BYTES = 48 << 10
};

typedef struct {
    stand_in_kernel_call call;
    dim3 grid, block;
    max_align_t closure[];
} launch;

static void run_launch(void *payload)
{
    launch *job = payload;
    job->call.closure = job->closure;
    run_grid(&job->call, job->grid, job->block);
}

static bool fits(dim3 size, unsigned max_x, unsigned max_y, unsigned max_z)
{
    return size.x && size.y && size.z && size.x <= max_x && size.y <= max_y && size.z <= max_z;
}

/* Numbers and padding can look like addresses, so this accepts only what AddressSanitizer knows as live. */
static bool is_on_heap_or_stack(const char *address)
{
    if (!asan_locate || (uintptr_t)address >> 32 == 0 || (uintptr_t)address >> 48)
        return false;
    void *region = NULL;
    size_t size = 0;
    const char *kind = asan_locate(address, NULL, 0, &region, &size);
    return (!strcmp(kind, "stack") || !strcmp(kind, "heap")) && (uintptr_t)address - (uintptr_t)region < size;
}

static bool gpu_can_reach(const char *address, bool surely_pointer)
{
    /* A pointer may stand just past the end of its allocation. */
    for (const resource *entry = resources[DEVICE_MEMORY]; entry; entry = entry->next)
        if ((uintptr_t)address - (uintptr_t)entry->start <= entry->size)
            return entry->gpu == current_gpu;
    return !address || find_pinned(address) || !(surely_pointer || is_on_heap_or_stack(address));
}

static cudaError_t check_arguments(const stand_in_kernel_call *call)
{
    size_t bytes = 0;
    for (size_t i = 0; i < call->argument_count; i++) {
        const stand_in_argument *argument = &call->arguments[i];
        bytes += -bytes % argument->alignment + argument->size;
        const char *address;
        for (size_t at = 0; argument->alignment >= sizeof address && at < argument->size;
             at += sizeof address) {
            memcpy(&address, (const char *)argument->bytes + at, sizeof address);
            if (!gpu_can_reach(address, argument->is_pointer))
                die("%s: argument %zu holds %p at byte %zu, which is not memory of GPU %d",
                    kernel_name(call->kernel), i + 1, (const void *)address, at, current_gpu);
        }
    }
    if (bytes > MAX_ARGUMENT_BYTES)
        return misuse(cudaErrorInvalidValue, "%s: %zu bytes of arguments", kernel_name(call->kernel), bytes);
    return cudaSuccess;
}

cudaError_t stand_in_launch(const cudaLaunchConfig_t *config, const stand_in_kernel_call *call)
{
    LOCK_UNTIL_RETURN;
    TRY(begin_call("cudaLaunchKernelEx", CAN_FAIL | NEEDS_CONTEXT));
    TRY(check_stream(config->stream));
    dim3 grid = config->gridDim, block = config->blockDim;
    if (!fits(grid, INT32_MAX, MAX_GRID_Y_Z, MAX_GRID_Y_Z) ||
        !fits(block, MAX_THREADS, MAX_THREADS, MAX_BLOCK_Z) || block.x * block.y * block.z > MAX_THREADS)
        return misuse(cudaErrorInvalidConfiguration, "%s: %u x %u x %u blocks of %u x %u x %u threads",
                      kernel_name(call->kernel), grid.x, grid.y, grid.z, block.x, block.y, block.z);
    if (config->dynamicSmemBytes > MAX_DYNAMIC_SHARED_BYTES || config->numAttrs)
        return misuse(cudaErrorInvalidValue, "%s: %zu bytes of dynamic shared memory and %u attributes",
                      kernel_name(call->kernel), config->dynamicSmemBytes, config->numAttrs);
    TRY(check_arguments(call));

    work *item = new_work(run_launch, sizeof(launch) + call->closure_size);
    launch *job = (launch *)item->payload;
    *job = (launch){{.kernel = call->kernel, .invoke = call->invoke}, grid, block};
    memcpy(job->closure, call->closure, call->closure_size);
    item->is_launch = true;
    counters.kernel_launches += !config->stream->capture.active;
    submit(config->stream, item);
    return cudaSuccess;
}
