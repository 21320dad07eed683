#include "base/sort.h"

#include <stdbool.h>

static bool before(cp_keyed a, cp_keyed b)
{
    return a.key < b.key || (a.key == b.key && a.index < b.index);
}

static void sift_down(cp_keyed *heap, size_t at, size_t count, cp_keyed item)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && before(heap[child], heap[child + 1]);
        if (!before(item, heap[child]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

void cp_sort_keyed(cp_keyed *items, size_t count)
{
    for (size_t i = count / 2; i-- > 0;)
        sift_down(items, i, count, items[i]);
    while (count-- > 1) {
        cp_keyed last = items[count];
        items[count] = items[0];
        sift_down(items, 0, count, last);
    }
}
