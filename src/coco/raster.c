#include "coco/raster.h"

#include "coco/polygon_edges.h"

static cp_split_axis split(cp_axis axis, int window_start, int window_end)
{
    cp_split_axis parts = {.scale = fabs(axis.scale), .sign = axis.scale < 0 ? -1 : 1};
    double offset = parts.sign * axis.offset;
    parts.shift = cp_floor(offset + 1e-6);
    parts.fraction = offset - parts.shift < 1e-6 ? 0 : offset - parts.shift;
    parts.first = (parts.sign > 0 ? window_start : -window_end) - parts.shift;
    parts.end = parts.first + window_end - window_start;
    return parts;
}

/* ---- Polygons ---- */

static void draw_polygons(const cp_bitmap *bitmap, cp_polygon_frame f, const uint8_t *code)
{
    uint64_t *spare =
        bitmap->words + cp_bitmap_words(cp_rect_width(bitmap->rect), cp_rect_height(bitmap->rect));
    uint32_t parts = cp_code_read(&code);
    for (uint32_t i = 0; i < parts; i++) {
        cp_bitmap part = i ? cp_bitmap_clear(spare, bitmap->rect) : *bitmap;
        code = cp_mark_polygon(&part, &f, code);
        cp_bitmap_fill_edges(&part);
        if (i)
            cp_bitmap_paint(bitmap, &part, true);
    }
}

/* ---- Runs ---- */

/* The first pixel whose centre is not before a source boundary. */
static int boundary_to_pixel(const cp_split_axis *axis, uint32_t boundary)
{
    return cp_ceil(boundary * axis->scale + axis->fraction - 0.5);
}

static void draw_runs(const cp_bitmap *bitmap, cp_split_axis across, cp_split_axis down, const uint8_t *code)
{
    for (cp_run_reader run = cp_runs_begin(code); cp_runs_next(&run);) {
        int first = boundary_to_pixel(&across, run.x), end = boundary_to_pixel(&across, run.x + 1);
        if (first >= across.end)
            break;
        int top = boundary_to_pixel(&down, run.y1), bottom = boundary_to_pixel(&down, run.y2);
        for (int x = CP_MAX(first, across.first); x < CP_MIN(end, across.end); x++) {
            cp_mark_split_edge(bitmap, &across, &down, x, top);
            cp_mark_split_edge(bitmap, &across, &down, x, bottom);
        }
    }
    cp_bitmap_fill_edges(bitmap);
}

cp_bitmap cp_rasterize(cp_shape shape, cp_map map, cp_rect window, uint64_t *words)
{
    cp_bitmap bitmap = cp_bitmap_clear(words, window);
    if (cp_rect_empty(window) || shape.kind == CP_SHAPE_NONE)
        return bitmap;
    cp_split_axis across = split(map.x, window.x1, window.x2), down = split(map.y, window.y1, window.y2);
    if (shape.kind == CP_SHAPE_RUNS)
        draw_runs(&bitmap, across, down, shape.code);
    else
        draw_polygons(&bitmap, (cp_polygon_frame){across, down, 0, 0}, shape.code);
    return bitmap;
}

/* ---- Turned maps ---- */

static size_t words_of(cp_rect rect)
{
    return cp_raster_words(cp_rect_width(rect), cp_rect_height(rect));
}

static cp_rect transposed(cp_rect rect)
{
    return (cp_rect){rect.y1, rect.x1, rect.y2, rect.x2};
}

size_t cp_affine_raster_words(cp_affine map, cp_rect extent, cp_rect window)
{
    if (cp_affine_is_straight(map))
        return words_of(window);
    return words_of(window) + words_of(cp_affine_swaps_axes(map) ? transposed(window) : extent);
}

static void take_nearest(const cp_bitmap *to, const cp_bitmap *from, cp_affine back)
{
    cp_box within = cp_box_of_rect(from->rect);
    for (int y = to->rect.y1; y < to->rect.y2; y++) {
        for (int x = to->rect.x1; x < to->rect.x2; x++) {
            cp_point at = cp_affine_apply(back, (cp_point){x + 0.5, y + 0.5});
            if (cp_box_holds(within, at.x, at.y) && cp_bitmap_get(from, (int)at.x, (int)at.y))
                cp_bitmap_toggle(to, x, y);
        }
    }
}

/* The frame of drawing starts well before the window, since pycocotools' rounding differs below zero. */
static cp_split_axis split_slanted(double scale, double offset, int window_start, int window_end)
{
    int shift = -CP_MAX_COORDINATE;
    return (cp_split_axis){.scale = scale,
                           .fraction = offset - shift,
                           .shift = shift,
                           .sign = 1,
                           .first = window_start - shift,
                           .end = window_end - shift};
}

cp_bitmap cp_rasterize_affine(cp_shape shape, cp_rect extent, cp_affine map, cp_rect window, uint64_t *words)
{
    if (cp_affine_is_straight(map) || cp_rect_empty(window) || shape.kind == CP_SHAPE_NONE)
        return cp_rasterize(shape, cp_affine_axes(map), window, words);
    cp_bitmap bitmap = cp_bitmap_clear(words, window), unturned;
    if (cp_affine_swaps_axes(map)) {
        unturned = cp_rasterize(shape, (cp_map){{map.yx, map.y0}, {map.xy, map.x0}}, transposed(window),
                                words + words_of(window));
        take_nearest(&bitmap, &unturned, (cp_affine){0, 1, 0, 1, 0, 0});
    } else if (shape.kind == CP_SHAPE_RUNS) {
        unturned = cp_rasterize(shape, CP_IDENTITY_MAP, extent, words + words_of(window));
        take_nearest(&bitmap, &unturned, cp_affine_inverse(map));
    } else {
        draw_polygons(&bitmap,
                      (cp_polygon_frame){split_slanted(map.xx, map.x0, window.x1, window.x2),
                                         split_slanted(map.yy, map.y0, window.y1, window.y2), map.xy, map.yx},
                      shape.code);
    }
    return bitmap;
}
