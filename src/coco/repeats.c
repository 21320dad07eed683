#include "coco/repeats.h"

#include <stdlib.h>
#include <string.h>

static int compare_content(const cp_repeat *a, const cp_repeat *b)
{
    if (a->shape_bytes != b->shape_bytes)
        return CP_ORDER(a->shape_bytes, b->shape_bytes);
    if (a->label != b->label)
        return CP_ORDER(a->label, b->label);
    if (a->crowd != b->crowd)
        return CP_ORDER(a->crowd, b->crowd);
    if (a->shape.kind != b->shape.kind)
        return CP_ORDER(a->shape.kind, b->shape.kind);
    if (a->shape.kind != CP_SHAPE_NONE)
        return memcmp(a->shape.code, b->shape.code, a->shape_bytes);
    for (int i = 0; i < 4; i++)
        if (a->box[i] != b->box[i])
            return CP_ORDER(a->box[i], b->box[i]);
    return 0;
}

static int compare_items(const void *left, const void *right)
{
    const cp_repeat *a = left, *b = right;
    int order = compare_content(a, b);
    return order ? order : CP_ORDER(a->index, b->index);
}

void cp_find_repeats(cp_repeat *items, size_t count)
{
    if (!count)
        return;
    for (size_t i = 0; i < count; i++)
        items[i].shape_bytes = cp_shape_bytes(items[i].shape);
    qsort(items, count, sizeof *items, compare_items);
    for (size_t i = 0; i < count; i++) {
        bool repeats = i && compare_content(&items[i - 1], &items[i]) == 0;
        items[i].first = repeats ? items[i - 1].first : items[i].index;
    }
}
