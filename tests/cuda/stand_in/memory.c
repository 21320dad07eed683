/* Device memory, which the host cannot touch, and pinned memory. */
#include <sys/mman.h>
#include <unistd.h>

#include "sanitizer.h"
#include "stand_in.h"

enum { DEVICE_ALIGNMENT = 256, GUARD_BYTES = 2 << 20 };

static size_t device_bytes;

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* An allocation lies as near to the end of its pages as its alignment allows, and guards surround them. */
static size_t bytes_in_pages(size_t size)
{
    return round_up(size, (size_t)getpagesize());
}

static size_t offset_in_pages(size_t size)
{
    return bytes_in_pages(size) - round_up(size, DEVICE_ALIGNMENT);
}

static void protect(char *start, size_t size, bool accessible)
{
    if (mprotect(start - offset_in_pages(size), bytes_in_pages(size),
                 accessible ? PROT_READ | PROT_WRITE : PROT_NONE))
        die("cannot change the protection of %zu bytes", size);
}

void set_device_memory_accessible(bool accessible)
{
    for (const resource *entry = resources[DEVICE_MEMORY]; entry; entry = entry->next)
        if (entry->gpu == current_gpu)
            protect(entry->start, entry->size, accessible);
}

cudaError_t check_device_range(const void *start, size_t size)
{
    const resource *entry = find_resource(DEVICE_MEMORY, start);
    if (!entry)
        return misuse(cudaErrorInvalidValue, "%p is not device memory", start);
    if (size > (size_t)(entry->start + entry->size - (const char *)start))
        return misuse(cudaErrorInvalidValue, "%zu bytes at %p overrun their allocation", size, start);
    return check_resource(DEVICE_MEMORY, entry->start);
}

const resource *find_pinned(const void *address)
{
    const resource *entry = find_resource(PINNED_MEMORY, address);
    return entry ? entry : find_resource(REGISTRATION, address);
}

cudaError_t cudaMalloc(void **memory, size_t size)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT | ALLOCATES);
    *memory = NULL;
    if (!size)
        return cudaSuccess;
    if (size > gpus[current_gpu].free_bytes)
        return fail(cudaErrorMemoryAllocation);
    size_t mapped = bytes_in_pages(size) + 2 * GUARD_BYTES;
    char *mapping = mmap(NULL, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return fail(cudaErrorMemoryAllocation);
    madvise(mapping, mapped, MADV_HUGEPAGE); /* makes each change of protection cheap */
    char *pages = mapping + GUARD_BYTES, *start = pages + offset_in_pages(size);
    protect(start, size, true);
    memset(pages, NAN_BYTE, bytes_in_pages(size));
    protect(start, size, false);
    if (asan_poison) {
        asan_poison(pages, offset_in_pages(size));
        asan_poison(start + size, round_up(size, DEVICE_ALIGNMENT) - size);
    }
    gpus[current_gpu].free_bytes -= size;
    device_bytes += size;
    counters.device_allocations++;
    if (device_bytes > counters.device_bytes)
        counters.device_bytes = device_bytes;
    *memory = track(DEVICE_MEMORY, start, size);
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory)
{
    BEGIN_CALL(NEEDS_CONTEXT | NOT_IN_CAPTURE);
    if (!memory)
        return cudaSuccess;
    TRY(check_resource(DEVICE_MEMORY, memory));
    finish_current_gpu();
    size_t size = find_resource(DEVICE_MEMORY, memory)->size;
    char *pages = (char *)memory - offset_in_pages(size);
    if (asan_unpoison)
        asan_unpoison(pages, bytes_in_pages(size));
    munmap(pages - GUARD_BYTES, bytes_in_pages(size) + 2 * GUARD_BYTES);
    gpus[current_gpu].free_bytes += size;
    device_bytes -= size;
    untrack(DEVICE_MEMORY, memory);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **memory, size_t size)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT | ALLOCATES);
    *memory = NULL;
    if (!size)
        return cudaSuccess;
    if (posix_memalign(memory, DEVICE_ALIGNMENT, size))
        return fail(cudaErrorMemoryAllocation);
    track(PINNED_MEMORY, memset(*memory, NAN_BYTE, size), size);
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *memory)
{
    BEGIN_CALL(NEEDS_CONTEXT | NOT_IN_CAPTURE);
    if (!memory)
        return cudaSuccess;
    finish_current_gpu();
    return destroy_object(PINNED_MEMORY, memory);
}

cudaError_t cudaHostRegister(void *memory, size_t size, unsigned flags)
{
    BEGIN_CALL(CAN_FAIL | NEEDS_CONTEXT | ALLOCATES);
    if (!memory || !size || flags > cudaHostRegisterPortable || find_resource(DEVICE_MEMORY, memory))
        return misuse(cudaErrorInvalidValue, "cannot register %zu bytes at %p with flags %u", size, memory,
                      flags);
    bool overlaps = find_pinned(memory);
    for (const resource *entry = resources[REGISTRATION]; entry; entry = entry->next)
        overlaps |= (uintptr_t)entry->start - (uintptr_t)memory < size;
    if (overlaps)
        return misuse(cudaErrorHostMemoryAlreadyRegistered, "some of the range is pinned already");
    track(REGISTRATION, memory, size);
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *memory)
{
    BEGIN_CALL(NEEDS_CONTEXT | NOT_IN_CAPTURE);
    if (check_resource(REGISTRATION, memory))
        return fail(cudaErrorHostMemoryNotRegistered);
    finish_current_gpu();
    untrack(REGISTRATION, memory);
    return cudaSuccess;
}
