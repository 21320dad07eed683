#include "coco/mask_faults.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/refit.h"
#include "coco/rle.h"

/* The pixels of a simple polygon differ from its area by less than its perimeter (Jarnik's bound). */
static bool first_part_is_thick(cp_shape shape, cp_rect window)
{
    cp_code_read(&shape.code);
    cp_vertex_reader vertex = cp_vertices_begin(shape.code);
    cp_vertices_next(&vertex);
    cp_vertex_reader first = vertex, last = vertex;
    int64_t twice_area = 0, perimeter = 0;
    for (bool more = true; more; last = vertex) {
        more = cp_vertices_next(&vertex);
        int64_t x = more ? vertex.x : first.x, y = more ? vertex.y : first.y;
        if (x < 0 || y < 0 || x > (int64_t)window.x2 * CP_VERTEX_UNITS ||
            y > (int64_t)window.y2 * CP_VERTEX_UNITS || llabs(twice_area) > INT64_MAX / 2)
            return false;
        twice_area += last.x * y - last.y * x;
        perimeter += llabs(x - last.x) + llabs(y - last.y);
    }
    return llabs(twice_area) > 2 * perimeter * CP_VERTEX_UNITS;
}

bool cp_shape_covers_a_pixel(cp_shape shape, cp_rect window, bool *covers)
{
    enum { STRIP = 64 }; /* columns at a time, so that a long thin mask needs no bitmap of its whole box */
    *covers = shape.kind == CP_SHAPE_POLYGONS && first_part_is_thick(shape, window);
    for (int x = window.x1; x < window.x2 && !*covers; x += STRIP) {
        cp_mask_measure mask;
        if (!cp_shape_measure(shape, (cp_rect){x, window.y1, CP_MIN(x + STRIP, window.x2), window.y2}, &mask))
            return false;
        *covers = mask.area > 0;
    }
    return true;
}

/* Its `x` is a row, and its `y1` to `y2` are columns. */
static cp_run_reader begin_along_rows(cp_shape shape)
{
    cp_run_reader runs = cp_runs_begin(shape.code);
    uint32_t height = runs.height;
    runs.height = runs.width;
    runs.width = height;
    return runs;
}

static cp_rect bounds_along_rows(cp_shape shape)
{
    cp_rect bounds = {0};
    for (cp_run_reader run = begin_along_rows(shape); cp_runs_next(&run);)
        bounds = cp_rect_union(bounds, (cp_rect){(int)run.y1, (int)run.x, (int)run.y2, (int)run.x + 1});
    return bounds;
}

static bool is_near(cp_box a, cp_box b, double pixels)
{
    return fabs(a.x1 - b.x1) <= pixels && fabs(a.y1 - b.y1) <= pixels && fabs(a.x2 - b.x2) <= pixels &&
           fabs(a.y2 - b.y2) <= pixels;
}

bool cp_runs_follow_rows(cp_shape shape, cp_box box, cp_box bounds)
{
    return shape.kind == CP_SHAPE_RUNS && !is_near(box, bounds, 2) &&
           is_near(box, cp_box_of_rect(bounds_along_rows(shape)), 1);
}

void cp_runs_turn_to_columns(cp_buffer *out, cp_shape shape)
{
    cp_rect bounds = bounds_along_rows(shape);
    uint64_t *words = cp_alloc(cp_bitmap_words(cp_rect_width(bounds), cp_rect_height(bounds)), sizeof *words);
    if (!words) {
        out->failed = true;
        return;
    }
    cp_bitmap bitmap = cp_bitmap_clear(words, bounds);
    for (cp_run_reader run = begin_along_rows(shape); cp_runs_next(&run);)
        for (uint32_t x = run.y1; x < run.y2; x++)
            cp_bitmap_toggle(&bitmap, (int)x, (int)run.x);
    cp_run_reader size = cp_runs_begin(shape.code);
    cp_rle rle = {0};
    cp_rle_from_bitmap(&rle, &bitmap, (cp_rect){0, 0, (int)size.width, (int)size.height});
    cp_code_write_runs(out, size.height, size.width, rle.lengths, rle.count);
    out->failed |= rle.failed;
    free(rle.lengths);
    free(words);
}
