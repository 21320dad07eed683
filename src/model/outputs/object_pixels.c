#include "model/outputs/object_pixels.h"

#include <stdlib.h>
#include <string.h>

#include "base/hull.h"
#include "model/outputs/measure.h"

void cd_object_pixels_free(cd_object_pixels *pixels)
{
    free(pixels->runs.items);
    free(pixels->other.items);
    free(pixels->rest.items);
}

void cd_box_corners(const cp_found_object *object, cp_point corners[4])
{
    cp_turned_box upright = {.along = {1, 0}, .extent = object->box};
    cp_turned_box_corners(object->rotated ? cp_turned_box_of(object->rbox) : upright, corners);
}

/* The pixels of column `x` whose centres lie between the corners. */
static cp_run column_within(const cp_point corners[4], int x, cp_rect extent)
{
    double center = x + 0.5;
    double top = extent.y2;
    double bottom = extent.y1;
    for (int i = 0; i < 4; i++) {
        cp_point a = corners[i];
        cp_point b = corners[(i + 1) % 4];
        if ((a.x <= center) == (b.x <= center))
            continue;
        double y = a.y + (b.y - a.y) * (center - a.x) / (b.x - a.x);
        top = fmin(top, fmax(y, extent.y1));
        bottom = fmax(bottom, fmin(y, extent.y2));
    }
    return (cp_run){.x = x, .y1 = cp_ceil(top - CP_PIXEL_MIDDLE), .y2 = cp_ceil(bottom - CP_PIXEL_MIDDLE)};
}

cp_status cd_load_whole(const cp_object_set *objects, size_t index, cd_object_pixels *pixels, cp_error *error)
{
    const cp_found_object *object = &objects->items[index];
    cp_runs *runs = &pixels->runs;
    runs->count = 0;
    if (object->rotated && !object->has_mask) {
        cp_point corners[4];
        cd_box_corners(object, corners);
        for (int x = object->extent.x1; x < object->extent.x2; x++)
            cp_runs_add(runs, column_within(corners, x, object->extent));
    }
    if (runs->failed)
        return cp_fail_memory(error, "a mask");
    /* A rotated box too thin to hold a pixel's centre is taken as upright. */
    return runs->count ? CP_OK : cp_object_set_load(objects, index, runs, error);
}

/* The smaller object lies on top. At equal areas, the one with the higher score does. */
static bool lies_over(const cp_object_set *objects, size_t first, size_t second)
{
    int64_t difference = objects->items[first].area - objects->items[second].area;
    return difference < 0 || (difference == 0 && first < second);
}

typedef struct {
    const cp_object_set *objects;
    size_t index;
    cd_object_pixels *pixels;
} visible_part;

static cp_status subtract_if_on_top(void *context, size_t other, cp_error *error)
{
    const visible_part *part = context;
    const cp_object_set *objects = part->objects;
    bool same_class = objects->items[other].label == objects->items[part->index].label;
    if (same_class || !lies_over(objects, other, part->index)) /* masks of one class never overlap */
        return CP_OK;
    cd_object_pixels *pixels = part->pixels;
    CP_TRY(cp_object_set_load(objects, other, &pixels->other, error));
    cp_runs_subtract(&pixels->rest, &pixels->runs, &pixels->other);
    cp_runs spare = pixels->runs;
    pixels->runs = pixels->rest;
    pixels->rest = spare;
    return pixels->runs.failed ? cp_fail_memory(error, "a mask") : CP_OK;
}

cp_status cd_load_visible(const cp_object_set *objects, size_t index, cd_object_pixels *pixels,
                          cp_error *error)
{
    const cp_found_object *object = &objects->items[index];
    CP_TRY(cd_load_whole(objects, index, pixels, error));
    if (!object->has_mask)
        return CP_OK;
    visible_part part = {.objects = objects, .index = index, .pixels = pixels};
    CP_TRY(cp_object_set_visit(objects, object->extent, subtract_if_on_top, &part, error));
    return pixels->runs.count ? CP_OK : cd_load_whole(objects, index, pixels, error);
}

typedef struct {
    const cp_object_set *objects;
    cp_rect rect;
    uint32_t *labels;
    cd_object_pixels pixels;
} painting;

static cp_status paint_object(void *context, size_t index, cp_error *error)
{
    painting *p = context;
    CP_TRY(cd_load_whole(p->objects, index, &p->pixels, error));
    const cp_rect rect = p->rect;
    size_t width = (size_t)cp_rect_width(rect);
    for (size_t i = 0; i < p->pixels.runs.count; i++) {
        cp_run run = p->pixels.runs.items[i];
        if (run.x < rect.x1 || run.x >= rect.x2)
            continue;
        for (int y = CP_MAX(run.y1, rect.y1); y < CP_MIN(run.y2, rect.y2); y++) {
            uint32_t *label = &p->labels[(size_t)(y - rect.y1) * width + (size_t)(run.x - rect.x1)];
            if (!*label || lies_over(p->objects, index, *label - 1))
                *label = (uint32_t)index + 1;
        }
    }
    return CP_OK;
}

cp_status cd_paint_labels(const cp_object_set *objects, cp_rect rect, uint32_t *labels, cp_error *error)
{
    memset(labels, 0, (size_t)cp_rect_area(rect) * sizeof *labels);
    painting p = {.objects = objects, .rect = rect, .labels = labels};
    cp_status status = cp_object_set_visit(objects, rect, paint_object, &p, error);
    cd_object_pixels_free(&p.pixels);
    return status;
}
