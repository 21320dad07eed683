#include "coco/refit.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/raster.h"
#include "coco/rle.h"

static double moved(cp_axis axis, int32_t units)
{
    return CP_CLAMP(cp_axis_apply(axis, (double)units / CP_VERTEX_UNITS), -CP_MAX_COORDINATE,
                    CP_MAX_COORDINATE);
}

static void refit_polygons(cp_buffer *out, const uint8_t *code, cp_map map)
{
    uint32_t parts = cp_code_read(&code);
    cp_code_write(out, parts);
    for (; parts; parts--) {
        cp_vertex_reader vertex = cp_vertices_begin(code);
        size_t count = vertex.remaining;
        double *xy = cp_alloc(count, 2 * sizeof *xy);
        if (!xy) {
            out->failed = true;
            return;
        }
        for (double *next = xy; cp_vertices_next(&vertex); next += 2) {
            next[0] = moved(map.x, vertex.x);
            next[1] = moved(map.y, vertex.y);
        }
        cp_code_write_polygon(out, xy, count);
        free(xy);
        code = vertex.code;
    }
}

static uint64_t *words_for(cp_rect window)
{
    return cp_alloc(cp_raster_words(cp_rect_width(window), cp_rect_height(window)), sizeof(uint64_t));
}

static void refit_runs(cp_buffer *out, cp_shape shape, cp_map map, cp_rect canvas)
{
    cp_run_reader runs = cp_runs_begin(shape.code);
    cp_rect mapped = cp_box_pixels(cp_map_box(map, (cp_box){0, 0, runs.width, runs.height}));
    cp_rect window = cp_rect_intersect(cp_box_cover(cp_map_box(map, cp_shape_bounds(shape))),
                                       cp_rect_intersect(mapped, canvas));
    uint64_t *words = words_for(window);
    cp_rle rle = {.failed = !words};
    if (words) {
        cp_bitmap bitmap = cp_rect_empty(window) ? (cp_bitmap){0} : cp_rasterize(shape, map, window, words);
        cp_rle_from_bitmap(&rle, &bitmap, canvas);
        cp_code_write_runs(out, (uint32_t)canvas.y2, (uint32_t)canvas.x2, rle.lengths, rle.count);
    }
    out->failed |= rle.failed;
    free(rle.lengths);
    free(words);
}

void cp_shape_refit(cp_buffer *out, cp_shape shape, cp_map map, cp_rect canvas)
{
    if (shape.kind == CP_SHAPE_POLYGONS)
        refit_polygons(out, shape.code, map);
    else if (shape.kind == CP_SHAPE_RUNS)
        refit_runs(out, shape, cp_shape_misfits(shape, canvas.x2, canvas.y2) ? map : CP_IDENTITY_MAP, canvas);
}

bool cp_shape_measure(cp_shape shape, cp_rect window, cp_mask_measure *measure)
{
    *measure = (cp_mask_measure){0};
    if (shape.kind == CP_SHAPE_NONE || cp_rect_empty(window))
        return true;
    uint64_t *words = words_for(window);
    if (!words)
        return false;
    cp_bitmap bitmap = cp_rasterize(shape, CP_IDENTITY_MAP, window, words);
    *measure = cp_bitmap_measure(&bitmap);
    free(words);
    return true;
}

bool cp_shape_misfits(cp_shape shape, int width, int height)
{
    if (shape.kind != CP_SHAPE_RUNS)
        return false;
    cp_run_reader runs = cp_runs_begin(shape.code);
    return runs.width != (uint32_t)width || runs.height != (uint32_t)height;
}
