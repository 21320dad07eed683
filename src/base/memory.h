#ifndef CP_BASE_MEMORY_H
#define CP_BASE_MEMORY_H

#include <stdbool.h>

#include "base/numbers.h"

/* Zeroed memory, or NULL. A count of zero is allowed. */
void *cp_alloc(size_t count, size_t item_size);

/* Makes room for `count` items in the array that `items` points to. On failure the array is unchanged. */
bool cp_grow(void *items, size_t *capacity, size_t count, size_t item_size);
#define CP_GROW(items, capacity, count) cp_grow(&(items), &(capacity), count, sizeof *(items))

/* Zeroed pages that become resident only when touched. Plans count them as cp_pages_size(bytes). */
void *cp_pages_alloc(size_t bytes);
void cp_pages_free(void *pages, size_t bytes);
size_t cp_pages_size(size_t bytes);

/* A bump allocator, in cache-line multiples. With a NULL base it only measures, so that the same code
 * both sizes a block and divides it. */
typedef struct {
    char *base;
    size_t used;
    bool shared; /* others divide the same block differently, so the gaps cannot be guarded */
} cp_carver;
void *cp_carve(cp_carver *carver, size_t count, size_t item_size);
#define CP_CARVE(carver, pointer, count) \
    ((pointer) = (__typeof__(pointer))cp_carve(carver, count, sizeof *(pointer)))

size_t cp_resident_bytes(void);
size_t cp_peak_resident_bytes(void);

/* What this process could still take, from the machine, its cgroups and its ulimits. */
size_t cp_available_bytes(void);

/* The most that a plan without a budget may come to: what is resident and what is available, less the stacks
 * of so many threads. Little of a stack is ever resident, but `ulimit -v` counts it all. */
size_t cp_plannable_bytes(size_t resident, int threads);

typedef struct {
    char text[24];
} cp_size_text;

/* "1.5 GiB" */
cp_size_text cp_format_size(size_t bytes);

/* The same, rounded up, so that a budget of that size is enough. */
cp_size_text cp_format_need(size_t bytes);

#endif
