#ifndef CP_BASE_SORT_H
#define CP_BASE_SORT_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    double key;
    uint32_t index;
} cp_keyed;

/* Ascending by key, then by index. Unlike qsort it never allocates, and ties fall the same everywhere. */
void cp_sort_keyed(cp_keyed *items, size_t count);

#endif
