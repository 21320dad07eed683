#include "base/memory.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/system_limits.h"
#include "base/threads.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GUARD_BYTES = 64 };
#else
enum { GUARD_BYTES = 0 };
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

void *cp_alloc(size_t count, size_t item_size)
{
    size_t bytes = cp_size_mul(count, item_size);
    return bytes > PTRDIFF_MAX ? NULL : calloc(CP_MAX(bytes, 1), 1);
}

bool cp_grow(void *items, size_t *capacity, size_t count, size_t item_size)
{
    if (count <= *capacity)
        return true;
    size_t grown = CP_MAX(cp_size_add(*capacity, *capacity / 2 + 16), count);
    size_t bytes = cp_size_mul(grown, item_size);
    void *block;
    memcpy(&block, items, sizeof block);
    if (bytes > PTRDIFF_MAX || !(block = realloc(block, bytes)))
        return false;
    memcpy(items, &block, sizeof block);
    *capacity = grown;
    return true;
}

size_t cp_pages_size(size_t bytes)
{
    return cp_size_align(CP_MAX(bytes, 1), (size_t)sysconf(_SC_PAGESIZE));
}

void *cp_pages_alloc(size_t bytes)
{
    size_t size = cp_pages_size(bytes);
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (size >= 32 * CP_MIB)
        madvise(pages, size, MADV_HUGEPAGE);
#endif
    return pages;
}

void cp_pages_free(void *pages, size_t bytes)
{
    if (!pages)
        return;
    ASAN_UNPOISON_MEMORY_REGION(pages, bytes);
    munmap(pages, cp_pages_size(bytes));
}

void *cp_carve(cp_carver *carver, size_t count, size_t item_size)
{
    size_t bytes = cp_size_mul(count, item_size), room = cp_size_add(cp_size_align(bytes, 64), GUARD_BYTES);
    char *piece = carver->base ? carver->base + carver->used : NULL;
    carver->used = cp_size_add(carver->used, room);
    if (piece && !carver->shared) /* so that AddressSanitizer sees an overrun from one piece into the next */
        ASAN_POISON_MEMORY_REGION(piece + bytes, room - bytes);
    return piece;
}

size_t cp_peak_resident_bytes(void)
{
    /* Preferred to getrusage, whose peak on Linux includes that of the program that started this one. */
    size_t bytes = cp_read_figure("/proc/self/status", "VmHWM:", CP_KIB);
    if (bytes != SIZE_MAX)
        return bytes;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return (size_t)usage.ru_maxrss;
#else
    return (size_t)usage.ru_maxrss * CP_KIB;
#endif
}

size_t cp_resident_bytes(void)
{
    size_t bytes = cp_read_figure("/proc/self/status", "VmRSS:", CP_KIB);
    return bytes != SIZE_MAX ? bytes : cp_peak_resident_bytes();
}

size_t cp_available_bytes(void)
{
    return cp_system_free_bytes("");
}

size_t cp_plannable_bytes(size_t resident, int threads)
{
    size_t stacks = (size_t)threads * CP_STACK_BYTES, available = cp_available_bytes();
    return cp_size_add(resident, available - CP_MIN(stacks, available));
}

static cp_size_text format_size(size_t bytes, bool rounds_up)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = (double)bytes;
    int unit = 0;
    for (; value >= 1024; unit++)
        value /= 1024;
    int decimals = unit && value < 100;
    if (rounds_up)
        value = decimals ? ceil(10 * value) / 10 : ceil(value);
    cp_size_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", decimals, value, units[unit]);
    return size;
}

cp_size_text cp_format_size(size_t bytes)
{
    return format_size(bytes, false);
}

cp_size_text cp_format_need(size_t bytes)
{
    return format_size(bytes, true);
}
