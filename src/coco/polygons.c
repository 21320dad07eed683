#include "coco/polygons.h"

#include <stdlib.h>

#include "base/hull.h"
#include "base/memory.h"

void cp_polygons_add(cp_polygons *polygons, cp_point point)
{
    if (polygons->count < polygons->capacity ||
        CP_GROW(polygons->points, polygons->capacity, polygons->count + 1))
        polygons->points[polygons->count++] = point;
    else
        polygons->failed = true;
}

void cp_polygons_close(cp_polygons *polygons)
{
    if (polygons->count == cp_ring_start(polygons, polygons->rings))
        return;
    if (CP_GROW(polygons->ends, polygons->ring_capacity, polygons->rings + 1))
        polygons->ends[polygons->rings++] = polygons->count;
    else
        polygons->failed = true;
}

void cp_polygons_add_ring(cp_polygons *polygons, const cp_point *points, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cp_polygons_add(polygons, points[i]);
    cp_polygons_close(polygons);
}

void cp_polygons_add_box(cp_polygons *polygons, cp_box box)
{
    const cp_point corners[] = {{box.x1, box.y1}, {box.x2, box.y1}, {box.x2, box.y2}, {box.x1, box.y2}};
    cp_polygons_add_ring(polygons, corners, CP_COUNT(corners));
}

void cp_polygons_add_shape(cp_polygons *polygons, cp_shape shape)
{
    for (uint32_t parts = cp_code_read(&shape.code); parts; parts--) {
        cp_vertex_reader reader = cp_vertices_begin(shape.code);
        while (cp_vertices_next(&reader))
            cp_polygons_add(
                polygons, (cp_point){(double)reader.x / CP_VERTEX_UNITS, (double)reader.y / CP_VERTEX_UNITS});
        cp_polygons_close(polygons);
        shape.code = reader.code;
    }
}

/* ---- Tracing ---- */

/* It walks with the mask on its right. */
void cp_polygons_trace_ring(cp_polygons *polygons, const cp_traced_mask *traced, int start_x, int start_y)
{
    enum { EAST, SOUTH, WEST, NORTH };
    static const int step[4][2] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
    static const int ahead_right[4][2] = {{0, 0}, {-1, 0}, {-1, -1}, {0, -1}}; /* the pixel, from a corner */
    int x = start_x, y = start_y, heading = EAST;
    do {
        if (heading == EAST)
            traced->mark_top_edge(traced->mask, x, y);
        x += step[heading][0];
        y += step[heading][1];
        int left = (heading + 3) % 4;
        int next = (heading + 1) % 4;
        if (traced->is_set(traced->mask, x + ahead_right[left][0], y + ahead_right[left][1]))
            next = left;
        else if (traced->is_set(traced->mask, x + ahead_right[heading][0], y + ahead_right[heading][1]))
            next = heading;
        if (next != heading)
            cp_polygons_add(polygons, (cp_point){x, y});
        heading = next;
    } while (x != start_x || y != start_y || heading != EAST);
    cp_polygons_close(polygons);
}

typedef struct {
    const cp_bitmap *pixels;
    cp_bitmap walked;
} traced_bitmap;

static bool is_set(const void *mask, int x, int y)
{
    const cp_bitmap *bitmap = ((const traced_bitmap *)mask)->pixels;
    return cp_rect_contains(bitmap->rect, (cp_rect){x, y, x + 1, y + 1}) && cp_bitmap_get(bitmap, x, y);
}

static void mark_top_edge(void *mask, int x, int y)
{
    cp_bitmap_toggle(&((traced_bitmap *)mask)->walked, x, y);
}

void cp_polygons_trace(cp_polygons *polygons, const cp_bitmap *bitmap)
{
    cp_rect rect = bitmap->rect;
    uint64_t *words = cp_alloc(cp_bitmap_words(cp_rect_width(rect), cp_rect_height(rect)), sizeof *words);
    if (!words) {
        polygons->failed = true;
        return;
    }
    traced_bitmap mask = {.pixels = bitmap, .walked = cp_bitmap_clear(words, rect)};
    const cp_traced_mask traced = {.is_set = is_set, .mark_top_edge = mark_top_edge, .mask = &mask};
    for (int y = rect.y1; y < rect.y2; y++)
        for (int x, end = rect.x1; cp_bitmap_next_in_row(bitmap, y, &x, &end);)
            for (; x < end; x++)
                if (!is_set(&mask, x, y - 1) && !cp_bitmap_get(&mask.walked, x, y))
                    cp_polygons_trace_ring(polygons, &traced, x, y);
    free(words);
}

/* ---- Joining ---- */

typedef struct {
    cp_point point;
    size_t next;
} node;

/* Tries a sample of a long range, since a cut need only be short, and thousands of holes must stay quick. */
static size_t find_near(const node *nodes, size_t from, size_t to, cp_point target)
{
    enum { MOST_TRIED = 512 };
    size_t best = from;
    double least = INFINITY;
    for (size_t i = from; i < to; i += (to - from) / MOST_TRIED + 1) {
        double distance = fabs(nodes[i].point.x - target.x) + fabs(nodes[i].point.y - target.y);
        if (distance < least) {
            least = distance;
            best = i;
        }
    }
    return best;
}

/* Leads from a node before `from` around the ring and back again, through two new nodes at `spare`. */
static void splice_ring(node *nodes, size_t from, size_t to, size_t spare)
{
    size_t anchor = find_near(nodes, 0, from, nodes[from].point);
    size_t entry = find_near(nodes, from, to, nodes[anchor].point);
    size_t before_entry = (entry == from ? to : entry) - 1;
    nodes[spare] = (node){nodes[entry].point, spare + 1};
    nodes[spare + 1] = nodes[anchor];
    nodes[before_entry].next = spare;
    nodes[anchor].next = entry;
}

void cp_polygons_join(cp_polygons *polygons, size_t first)
{
    if (polygons->failed || polygons->rings <= first + 1)
        return;
    size_t start = cp_ring_start(polygons, first);
    size_t used = polygons->count - start;
    node *nodes = cp_alloc(used + 2 * (polygons->rings - first), sizeof *nodes);
    if (!nodes) {
        polygons->failed = true;
        return;
    }
    for (size_t ring = first; ring < polygons->rings; ring++) {
        size_t from = cp_ring_start(polygons, ring) - start, to = polygons->ends[ring] - start;
        for (size_t i = from; i < to; i++)
            nodes[i] = (node){polygons->points[start + i], i + 1 < to ? i + 1 : from};
        if (ring > first) {
            splice_ring(nodes, from, to, used);
            used += 2;
        }
    }
    polygons->count = start;
    polygons->rings = first;
    for (size_t at = 0; used--; at = nodes[at].next)
        cp_polygons_add(polygons, nodes[at].point);
    cp_polygons_close(polygons);
    free(nodes);
}

/* ---- Measures ---- */

double cp_ring_area(const cp_polygons *polygons, size_t ring)
{
    size_t start = cp_ring_start(polygons, ring);
    double twice = 0;
    for (size_t i = start + 2; i < polygons->ends[ring]; i++)
        twice += cp_side_of(polygons->points[start], polygons->points[i - 1], polygons->points[i]);
    return twice / 2;
}

void cp_ring_reverse(cp_polygons *polygons, size_t ring)
{
    for (size_t a = cp_ring_start(polygons, ring), b = polygons->ends[ring] - 1; a < b; a++, b--) {
        cp_point moved = polygons->points[a];
        polygons->points[a] = polygons->points[b];
        polygons->points[b] = moved;
    }
}

cp_box cp_polygons_bounds(const cp_polygons *polygons)
{
    cp_box box = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (size_t i = 0; i < polygons->count; i++) {
        cp_point p = polygons->points[i];
        box = (cp_box){fmin(box.x1, p.x), fmin(box.y1, p.y), fmax(box.x2, p.x), fmax(box.y2, p.y)};
    }
    return polygons->count ? box : (cp_box){0};
}

void cp_polygons_clear(cp_polygons *polygons)
{
    polygons->count = polygons->rings = 0;
}

void cp_polygons_free(cp_polygons *polygons)
{
    free(polygons->points);
    free(polygons->ends);
}
