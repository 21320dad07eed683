#include "coco/raster.h"

#include <stdlib.h>

/* One axis of a map, split into a scaling, in whose frame the shape is drawn, and a mirror and whole shift
 * that only move the pixels drawn. */
typedef struct {
    double scale, fraction;
    int shift, sign;
    int first, end; /* the window, in the frame of drawing */
} split_axis;

static split_axis split(cp_axis axis, int window_start, int window_end)
{
    split_axis parts = {.scale = fabs(axis.scale), .sign = axis.scale < 0 ? -1 : 1};
    double offset = parts.sign * axis.offset;
    parts.shift = cp_floor(offset + 1e-6);
    parts.fraction = offset - parts.shift < 1e-6 ? 0 : offset - parts.shift;
    parts.first = (parts.sign > 0 ? window_start : -window_end) - parts.shift;
    parts.end = parts.first + window_end - window_start;
    return parts;
}

/* Column `x` changes just above row `y`, both in the frame of drawing. */
static inline void mark(const cp_bitmap *bitmap, const split_axis *across, const split_axis *down, int x,
                        int y)
{
    cp_bitmap_mark_edge(bitmap, across->sign * (x + across->shift) - (across->sign < 0),
                        down->sign * (y + down->shift));
}

/* ---- Polygons ----
 * pycocotools walks each edge over a grid of fifths of a pixel, and notes the row wherever the walk passes a
 * column's centre, between fifths 2 and 3. These functions find the same rows without the walk. */

typedef struct {
    int x, y;
} fifths;

static inline int walk_to(int start, double slope, int steps)
{
    return (int)(start + slope * steps +
                 .5); /* NOLINT(bugprone-incorrect-roundings): its rounding, exactly */
}

/* The last step of a steep edge before it passes from fifth `before` to the next, or back. The crossing is
 * beside the step that is nearest to it, unless the edge is so long that rounding adds up to whole steps. */
static inline int steep_crossing(fifths top, double slope, double inverse_slope, int height, int before)
{
    enum { LONG_EDGE = 1000000 };
    int step = (int)((before + 0.5 - top.x) * inverse_slope +
                     0.5); /* NOLINT(bugprone-incorrect-roundings): never negative */
    bool rightwards = slope > 0;
    if (height < LONG_EDGE)
        return step - ((walk_to(top.x, slope, step) > before) == rightwards);
    step = CP_MIN(step, height - 1);
    while (step > 0 && (walk_to(top.x, slope, step) > before) == rightwards)
        step--;
    while (step < height - 1 && (walk_to(top.x, slope, step + 1) > before) != rightwards)
        step++;
    return step;
}

static inline void mark_edge(const cp_bitmap *bitmap, const split_axis *across, const split_axis *down,
                             fifths a, fifths b)
{
    fifths left = a.x < b.x ? a : b, right = a.x < b.x ? b : a;
    int first = CP_MAX((CP_MAX(left.x, 0) + 2) / 5, across->first);
    int end = CP_MIN((CP_MAX(right.x, 0) + 2) / 5, across->end);
    if (first >= end)
        return;
    int width = right.x - left.x, height = abs(right.y - left.y);
    if (width >= height) {
        double slope = (double)(right.y - left.y) / width;
        int to_upper = 2 + (slope < 0) - left.x; /* of the two steps, the upper one counts */
        for (int x = first; x < end; x++)
            mark(bitmap, across, down, x, (walk_to(left.y, slope, 5 * x + to_upper) + 2) / 5);
    } else {
        fifths top = a.y < b.y ? a : b, bottom = a.y < b.y ? b : a;
        double slope = (double)(bottom.x - top.x) / height,
               inverse_slope = (double)height / (bottom.x - top.x);
        for (int x = first; x < end; x++)
            mark(bitmap, across, down, x,
                 (top.y + steep_crossing(top, slope, inverse_slope, height, 5 * x + 2) + 2) / 5);
    }
}

/* `by_y` and `by_x` are what each coordinate adds to the other. */
typedef struct {
    split_axis across, down;
    double by_y, by_x;
} frame;

static inline fifths vertex_to_fifths(const frame *f, const cp_vertex_reader *vertex)
{
    const double farthest = 1e8; /* keeps differences of fifths within an int */
    double x = (double)vertex->x / CP_VERTEX_UNITS, y = (double)vertex->y / CP_VERTEX_UNITS;
    double new_x = x * f->across.scale + f->across.fraction + y * f->by_y,
           new_y = y * f->down.scale + f->down.fraction + x * f->by_x;
    return (fifths){cp_to_fifths(CP_CLAMP(new_x, -farthest, farthest)),
                    cp_to_fifths(CP_CLAMP(new_y, -farthest, farthest))};
}

/* Returns the code of the next part. */
static const uint8_t *draw_part(const cp_bitmap *part, frame f, const uint8_t *code)
{
    const cp_bitmap bitmap = *part; /* a copy, which the stores to its words cannot alias */
    cp_vertex_reader vertex = cp_vertices_begin(code);
    cp_vertices_next(&vertex);
    fifths first = vertex_to_fifths(&f, &vertex), last = first;
    for (bool more = true; more;) {
        more = cp_vertices_next(&vertex);
        fifths next = more ? vertex_to_fifths(&f, &vertex) : first;
        mark_edge(&bitmap, &f.across, &f.down, last, next);
        last = next;
    }
    cp_bitmap_fill_edges(part);
    return vertex.code;
}

static void draw_polygons(const cp_bitmap *bitmap, frame f, const uint8_t *code)
{
    uint64_t *spare =
        bitmap->words + cp_bitmap_words(cp_rect_width(bitmap->rect), cp_rect_height(bitmap->rect));
    uint32_t parts = cp_code_read(&code);
    for (uint32_t i = 0; i < parts; i++) {
        cp_bitmap part = i ? cp_bitmap_clear(spare, bitmap->rect) : *bitmap;
        code = draw_part(&part, f, code);
        if (i)
            cp_bitmap_paint(bitmap, &part, true);
    }
}

/* ---- Runs ---- */

/* The first pixel whose centre is not before a source boundary. */
static int boundary_to_pixel(const split_axis *axis, uint32_t boundary)
{
    return cp_ceil(boundary * axis->scale + axis->fraction - 0.5);
}

static void draw_runs(const cp_bitmap *bitmap, split_axis across, split_axis down, const uint8_t *code)
{
    for (cp_run_reader run = cp_runs_begin(code); cp_runs_next(&run);) {
        int first = boundary_to_pixel(&across, run.x), end = boundary_to_pixel(&across, run.x + 1);
        if (first >= across.end)
            break;
        int top = boundary_to_pixel(&down, run.y1), bottom = boundary_to_pixel(&down, run.y2);
        for (int x = CP_MAX(first, across.first); x < CP_MIN(end, across.end); x++) {
            mark(bitmap, &across, &down, x, top);
            mark(bitmap, &across, &down, x, bottom);
        }
    }
    cp_bitmap_fill_edges(bitmap);
}

cp_bitmap cp_rasterize(cp_shape shape, cp_map map, cp_rect window, uint64_t *words)
{
    cp_bitmap bitmap = cp_bitmap_clear(words, window);
    if (cp_rect_empty(window) || shape.kind == CP_SHAPE_NONE)
        return bitmap;
    split_axis across = split(map.x, window.x1, window.x2), down = split(map.y, window.y1, window.y2);
    if (shape.kind == CP_SHAPE_RUNS)
        draw_runs(&bitmap, across, down, shape.code);
    else
        draw_polygons(&bitmap, (frame){across, down, 0, 0}, shape.code);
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
    return words_of(window) + (cp_affine_is_straight(map)
                                   ? 0
                                   : words_of(cp_affine_swaps_axes(map) ? transposed(window) : extent));
}

static void take_nearest(const cp_bitmap *to, const cp_bitmap *from, cp_affine back)
{
    cp_box within = cp_box_of_rect(from->rect);
    for (int y = to->rect.y1; y < to->rect.y2; y++) {
        for (int x = to->rect.x1; x < to->rect.x2; x++) {
            cp_point at = cp_affine_apply(back, (cp_point){x + 0.5, y + 0.5});
            if (at.x >= within.x1 && at.x < within.x2 && at.y >= within.y1 && at.y < within.y2 &&
                cp_bitmap_get(from, (int)at.x, (int)at.y))
                cp_bitmap_toggle(to, x, y);
        }
    }
}

/* The frame of drawing starts well before the window, since pycocotools' rounding differs below zero. */
static split_axis split_slanted(double scale, double offset, int window_start, int window_end)
{
    int shift = -CP_MAX_COORDINATE;
    return (split_axis){scale, offset - shift, shift, 1, window_start - shift, window_end - shift};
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
                      (frame){split_slanted(map.xx, map.x0, window.x1, window.x2),
                              split_slanted(map.yy, map.y0, window.y1, window.y2), map.xy, map.yx},
                      shape.code);
    }
    return bitmap;
}
