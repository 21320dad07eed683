/* The live resources, listed so that stale handles, those of another GPU and leaks all show. */
#include <stdio.h>

#include "stand_in.h"

resource *resources[RESOURCE_KINDS];

static const struct {
    const char *name;
    bool belongs_to_gpu;
} kinds[RESOURCE_KINDS] = {
    [DEVICE_MEMORY] = {"device allocation", true},
    [PINNED_MEMORY] = {"pinned allocation", false},
    [REGISTRATION] = {"registration", false},
    [STREAM] = {"stream", true},
    [EVENT] = {"event", true},
    [GRAPH] = {"graph", true},
    [EXECUTABLE_GRAPH] = {"executable graph", true},
    [CUDNN_HANDLE] = {"cuDNN handle", true},
    [TENSOR_DESCRIPTOR] = {"tensor descriptor", false},
    [FILTER_DESCRIPTOR] = {"filter descriptor", false},
    [CONVOLUTION_DESCRIPTOR] = {"convolution descriptor", false},
};

void *track(resource_kind kind, void *start, size_t size)
{
    resource *entry = allocate_zeroed(sizeof *entry);
    *entry = (resource){resources[kind], start, size, current_gpu};
    resources[kind] = entry;
    return start;
}

void untrack(resource_kind kind, const void *start)
{
    resource **link = &resources[kind];
    while ((*link)->start != start)
        link = &(*link)->next;
    resource *entry = *link;
    *link = entry->next;
    free(entry);
}

resource *find_resource(resource_kind kind, const void *address)
{
    resource *entry = resources[kind];
    while (entry && (uintptr_t)address - (uintptr_t)entry->start >= entry->size)
        entry = entry->next;
    return entry;
}

cudaError_t check_resource(resource_kind kind, const void *start)
{
    const resource *entry = find_resource(kind, start);
    cudaError_t error = kind < STREAM ? cudaErrorInvalidValue : cudaErrorInvalidResourceHandle;
    if (!entry || entry->start != start)
        return misuse(error, "%p is not a live %s", start, kinds[kind].name);
    if (kinds[kind].belongs_to_gpu && entry->gpu != current_gpu)
        return misuse(error, "the %s belongs to GPU %d, but GPU %d is current", kinds[kind].name, entry->gpu,
                      current_gpu);
    return cudaSuccess;
}

void *create_object(resource_kind kind, size_t size)
{
    return track(kind, allocate_zeroed(size), size);
}

cudaError_t destroy_object(resource_kind kind, void *object)
{
    TRY(check_resource(kind, object));
    untrack(kind, object);
    free(object);
    return cudaSuccess;
}

bool report_leaks(void)
{
    bool leaked = false;
    for (int kind = 0; kind < RESOURCE_KINDS; kind++) {
        int count = 0;
        for (const resource *entry = resources[kind]; entry; entry = entry->next)
            count++;
        if (count)
            fprintf(stderr, "stand-in: leaked %d %s%s\n", count, kinds[kind].name, count > 1 ? "s" : "");
        leaked |= count > 0;
    }
    return leaked;
}
