#include "coco/object_set.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/rotated_box.h"

#define MASK_ROOM (4 * CP_MIB)
#define PLANE_ROOM (4 * CP_MIB)
#define SAME_OBJECT_IOU 0.75
#define NO_OBJECT UINT32_MAX

enum { FINEST_LEVEL = 5, LEVELS = 31 };

size_t cp_object_set_bytes(size_t most)
{
    return cp_size_add(cp_size_mul(most + 1, sizeof(cp_found_object) + 2 * sizeof(uint32_t)),
                       MASK_ROOM + PLANE_ROOM);
}

void cp_object_set_free(cp_object_set *set)
{
    free(set->items);
    free(set->buckets);
    cp_pages_free(set->plane_words, PLANE_ROOM);
    cp_spool_free(&set->masks);
    free(set->whole.items);
    free(set->kept.items);
    free(set->other.items);
    free(set->rest.items);
}

cp_status cp_object_set_begin(cp_object_set *set, cp_size image, size_t expected, cp_error *error)
{
    if (set->plane_count)
        memset(set->plane_words, 0, set->plane_count * cp_pixel_plane_words(set->image) * sizeof(uint64_t));
    set->plane_count = 0;
    set->most_planes =
        CP_MIN(PLANE_ROOM / sizeof(uint64_t) / CP_MAX(cp_pixel_plane_words(image), 1), CP_MOST_PLANES);
    set->several_labels = false;
    set->image = image;
    set->count = 0;
    set->used_levels = 0;
    set->masks.room = MASK_ROOM;
    set->masks.length = 0;
    set->bucket_count = expected + 1;
    if (!CP_GROW(set->buckets, set->bucket_capacity, set->bucket_count) ||
        !CP_GROW(set->items, set->capacity, expected + 1))
        return cp_fail_memory(error, "the objects of an image");
    memset(set->buckets, 0xff, set->bucket_count * sizeof *set->buckets);
    return CP_OK;
}

/* ---- The index: a hashed grid for each power of two ---- */

/* An object lies in the cell that has its top left corner, in the finest grid whose cells are as large. */
typedef struct {
    int level, x, y;
} cell;

static cell cell_of(cp_rect extent)
{
    int level = FINEST_LEVEL;
    while (CP_MAX(cp_rect_width(extent), cp_rect_height(extent)) > 1 << level)
        level++;
    return (cell){.level = level, .x = extent.x1 >> level, .y = extent.y1 >> level};
}

static uint32_t *bucket_of(const cp_object_set *set, cell at)
{
    uint64_t key = (uint64_t)at.level << 48 | (uint64_t)at.y << 24 | (uint64_t)at.x;
    return &set->buckets[(key * 0x9e3779b97f4a7c15U >> 24) % set->bucket_count];
}

static cp_status visit_cell(const cp_object_set *set, cell at, cp_rect rect, cp_visit_object_fn visit,
                            void *context, cp_error *error)
{
    for (uint32_t i = *bucket_of(set, at); i != NO_OBJECT; i = set->items[i].next) {
        if (!cp_rect_overlaps(set->items[i].extent, rect))
            continue;
        cell own = cell_of(set->items[i].extent);
        if (own.level == at.level && own.x == at.x && own.y == at.y)
            CP_TRY(visit(context, i, error));
    }
    return CP_OK;
}

cp_status cp_object_set_visit(const cp_object_set *set, cp_rect rect, cp_visit_object_fn visit, void *context,
                              cp_error *error)
{
    rect = cp_rect_intersect(rect, (cp_rect){0, 0, set->image.width, set->image.height});
    for (int level = FINEST_LEVEL; level < LEVELS && !cp_rect_empty(rect); level++) {
        if (!(set->used_levels >> level & 1))
            continue;
        /* An object may reach into the next cell, so those before the rectangle count too. */
        for (int y = CP_MAX((rect.y1 >> level) - 1, 0); y <= (rect.y2 - 1) >> level; y++)
            for (int x = CP_MAX((rect.x1 >> level) - 1, 0); x <= (rect.x2 - 1) >> level; x++)
                CP_TRY(visit_cell(set, (cell){.level = level, .x = x, .y = y}, rect, visit, context, error));
    }
    return CP_OK;
}

/* ---- Adding ---- */

cp_status cp_object_set_load(const cp_object_set *set, size_t index, cp_runs *runs, cp_error *error)
{
    const cp_found_object *object = &set->items[index];
    if (!object->has_mask) {
        cp_runs_from_rect(runs, object->extent);
        return runs->failed ? cp_fail_memory(error, "a mask") : CP_OK;
    }
    if (!CP_GROW(runs->items, runs->capacity, object->run_count))
        return cp_fail_memory(error, "a mask");
    runs->count = object->run_count;
    return cp_spool_read(&set->masks, object->runs_at, runs->items, runs->count * sizeof(cp_run), error);
}

typedef struct {
    cp_object_set *set;
    const cp_found_object *object; /* with the extent and area of its whole mask */
    cp_pixel_plane plane;          /* of its class; without words if that has none */
    bool duplicate;
} contest;

static bool is_same_object(double shared, double first, double second)
{
    return shared > SAME_OBJECT_IOU * (first + second - shared);
}

/* NMS has dealt with boxes of one class. */
static bool boxes_coincide(const cp_found_object *a, const cp_found_object *b)
{
    if (a->label == b->label)
        return false;
    if (a->rotated && b->rotated)
        return cp_rotated_iou(a->rbox, b->rbox) > SAME_OBJECT_IOU;
    return is_same_object(cp_box_area(cp_box_clip(a->box, b->box)), cp_box_area(a->box), cp_box_area(b->box));
}

static cp_status meet_better_object(void *context, size_t index, cp_error *error)
{
    contest *c = context;
    cp_object_set *set = c->set;
    const cp_found_object *better = &set->items[index];
    if (c->duplicate)
        return CP_OK;
    if (!c->object->has_mask || !better->has_mask) {
        c->duplicate = boxes_coincide(c->object, better);
        return CP_OK;
    }
    double area = (double)c->object->area;
    bool may_be_same = is_same_object(fmin(area, (double)better->area), area, (double)better->area);
    if (better->label == c->object->label ? c->plane.words != NULL : !may_be_same)
        return CP_OK;
    CP_TRY(cp_object_set_load(set, index, &set->other, error));
    if (better->label != c->object->label) {
        double shared = (double)cp_runs_shared(&set->whole, &set->other);
        c->duplicate = is_same_object(shared, (double)c->object->area, (double)better->area);
        return CP_OK;
    }
    cp_runs_subtract(&set->rest, &set->kept, &set->other);
    cp_runs spare = set->kept;
    set->kept = set->rest;
    set->rest = spare;
    c->duplicate = 2 * cp_runs_area(&set->kept) < c->object->area;
    return CP_OK;
}

static cp_status append(cp_object_set *set, cp_found_object object, const cp_runs *mask, cp_error *error)
{
    if (set->count == NO_OBJECT || !CP_GROW(set->items, set->capacity, set->count + 1))
        return cp_fail_memory(error, "the objects of an image");
    if (object.has_mask) {
        object.extent = cp_runs_extent(mask);
        object.area = cp_runs_area(mask);
        object.runs_at = set->masks.length;
        object.run_count = (uint32_t)mask->count;
        CP_TRY(cp_spool_add(&set->masks, mask->items, mask->count * sizeof(cp_run), error));
    }
    cell at = cell_of(object.extent);
    uint32_t *bucket = bucket_of(set, at);
    object.next = *bucket;
    *bucket = (uint32_t)set->count;
    set->used_levels |= 1U << at.level;
    set->items[set->count++] = object;
    set->several_labels |= object.label != set->items[0].label;
    return CP_OK;
}

/* A box too thin to hold a pixel's centre gets the pixels that it touches. */
static cp_rect pixels_of_box(cp_box box, cp_size image)
{
    box = cp_box_clip(box, (cp_box){0, 0, image.width, image.height});
    cp_rect pixels = cp_box_pixels(box);
    return cp_rect_empty(pixels) && !cp_box_empty(box) ? cp_box_cover(box) : pixels;
}

/* A class gets its plane with its first mask, or never. */
static cp_status find_plane(cp_object_set *set, int label, cp_pixel_plane *plane, cp_error *error)
{
    size_t number = 0;
    while (number < set->plane_count && set->plane_labels[number] != label)
        number++;
    if (number == set->most_planes)
        return CP_OK;
    if (!set->plane_words && !(set->plane_words = cp_pages_alloc(PLANE_ROOM)))
        return cp_fail_memory(error, "the objects of an image");
    if (number == set->plane_count)
        set->plane_labels[set->plane_count++] = label;
    *plane = (cp_pixel_plane){.words = set->plane_words + number * cp_pixel_plane_words(set->image),
                              .height = set->image.height};
    return CP_OK;
}

cp_status cp_object_set_offer(cp_object_set *set, cp_found_object object, const cp_rle *mask, cp_error *error)
{
    object.has_mask = mask != NULL;
    contest c = {.set = set, .object = &object};
    if (mask) {
        CP_TRY(find_plane(set, object.label, &c.plane, error));
        cp_runs_from_rle(&set->whole, mask, set->image.height);
        if (c.plane.words)
            cp_pixel_plane_subtract(&set->kept, &set->whole, c.plane);
        else
            cp_runs_subtract(&set->kept, &set->whole, &(cp_runs){0});
        object.extent = cp_runs_extent(&set->whole);
        object.area = cp_runs_area(&set->whole);
        c.duplicate = 2 * cp_runs_area(&set->kept) < object.area;
    } else {
        object.extent = pixels_of_box(object.box, set->image);
        object.area = cp_rect_area(object.extent);
        if (object.rotated)
            object.area = (int64_t)fmin((double)object.area, ceil((double)object.rbox[2] * object.rbox[3]));
    }
    bool meets_other_classes = set->several_labels || (set->count && set->items[0].label != object.label);
    if (!c.duplicate && (meets_other_classes || (mask && !c.plane.words)))
        CP_TRY(cp_object_set_visit(set, object.extent, meet_better_object, &c, error));
    if (set->whole.failed || set->kept.failed || set->rest.failed)
        return cp_fail_memory(error, "a mask");
    if (c.duplicate || !object.area)
        return CP_OK;
    if (c.plane.words)
        cp_pixel_plane_add(c.plane, &set->kept);
    return append(set, object, &set->kept, error);
}

cp_status cp_object_set_copy(cp_object_set *copy, const cp_object_set *set, cp_error *error)
{
    CP_TRY(cp_object_set_begin(copy, set->image, set->count, error));
    copy->most_planes = 0;
    copy->masks.room = (size_t)set->masks.length;
    for (size_t i = 0; i < set->count; i++) {
        CP_TRY(cp_object_set_load(set, i, &copy->kept, error));
        CP_TRY(append(copy, set->items[i], &copy->kept, error));
    }
    return CP_OK;
}
