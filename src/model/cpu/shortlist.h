/* Keeps the lowest keys of any number that are offered, in the memory of twice as many as are wanted. */
#ifndef CD_MODEL_CPU_SHORTLIST_H
#define CD_MODEL_CPU_SHORTLIST_H

#include <math.h>

#include "base/numbers.h"
#include "base/sort.h"

typedef struct {
    cp_keyed *items;
    size_t limit, count;
    double bound; /* a key must be below it */
} cd_shortlist;

/* `room` holds twice the limit, which is at least 1. */
static inline cd_shortlist cd_shortlist_in(cp_keyed *room, size_t limit)
{
    return (cd_shortlist){.items = room, .limit = limit, .bound = INFINITY};
}

/* Sorts the lowest to the front, and leaves out the rest. Among equal keys, the lower index comes first. */
static inline void cd_cut_shortlist(cd_shortlist *list, size_t most)
{
    cp_sort_keyed(list->items, list->count);
    list->count = CP_MIN(list->count, most);
}

/* Offer the indices in rising order. */
static inline void cd_offer(cd_shortlist *list, double key, uint32_t index)
{
    if (!(key < list->bound))
        return;
    list->items[list->count++] = (cp_keyed){.key = key, .index = index};
    if (list->count < 2 * list->limit)
        return;
    cd_cut_shortlist(list, list->limit);
    list->bound = list->items[list->limit - 1].key;
}

#endif
