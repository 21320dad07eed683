/* An edge crosses only a few columns, so the portable twin spends its time on branches. This takes a polygon
 * in passes instead: all vertices, all edges, and then all crossings, eight at a time. */
#include "coco/polygon_edges.h"

#if CP_HAVE_AVX2

#include <immintrin.h>
#include <stdlib.h>
#include <string.h>

enum { LANES = 8, MOST_EDGES = 64, MOST_CROSSINGS = 256 };

/* In fifths. Below this, a float finds a crossing to within a step. */
enum { LONG_EDGE = 100000 };

typedef struct {
    int32_t x[MOST_EDGES + 2 * LANES], y[MOST_EDGES + 2 * LANES];
} vertex_list;

/* The walk along an edge takes unit steps on its longer axis, and is at start + slope * steps on the other.
 * At column x, `distance` is 5 * x + offset: the steps of a flat edge, or the fifths across of a steep one.
 */
typedef struct {
    int32_t first[MOST_EDGES], end[MOST_EDGES]; /* of the columns that it crosses */
    int32_t length[MOST_EDGES], offset[MOST_EDGES], start[MOST_EDGES], top[MOST_EDGES];
    float inverse_slope[MOST_EDGES]; /* 0 for a flat edge */
    double slope[MOST_EDGES];
} edge_list;

typedef struct {
    int32_t x[MOST_CROSSINGS + LANES], distance[MOST_CROSSINGS + LANES];
    int32_t start[MOST_CROSSINGS + LANES], top[MOST_CROSSINGS + LANES];
    float inverse_slope[MOST_CROSSINGS + LANES];
    double slope[MOST_CROSSINGS + LANES];
} crossing_list;

static inline int whole_vectors(int count)
{
    return (count + LANES - 1) / LANES * LANES;
}

CP_AVX2 static inline void store_lanes(int32_t *to, __m256i lanes)
{
    _mm256_storeu_si256((__m256i *)to, lanes);
}

/* `units` is padded to a whole vector. `fifths` gets one more, for the end of the last vector's last edge. */
CP_AVX2 static void find_fifths(cp_polygon_frame frame, const vertex_list *restrict units, int count,
                                vertex_list *restrict fifths)
{
    int padded = whole_vectors(count);
#pragma omp simd
    for (int i = 0; i < padded; i++) {
        fifths->x[i] = cp_vertex_to_fifths(&frame, units->x[i], units->y[i]).x;
        fifths->y[i] = cp_vertex_to_fifths(&frame, units->x[i], units->y[i]).y;
    }
    fifths->x[padded] = fifths->y[padded] = 0;
}

CP_AVX2 static void find_edges(const cp_split_axis *across, const vertex_list *restrict fifths, int count,
                               edge_list *restrict edges)
{
    int padded = whole_vectors(count), first = across->first, end = across->end;
#pragma omp simd
    for (int i = 0; i < padded; i++) {
        int ax = fifths->x[i], ay = fifths->y[i], bx = fifths->x[i + 1], by = fifths->y[i + 1];
        int width = abs(bx - ax), height = abs(by - ay), longer = CP_MAX(width, height);
        int along_a = width < height ? ay : ax, along_b = width < height ? by : bx;
        int other_a = width < height ? ax : ay, other_b = width < height ? bx : by;
        int top = CP_MIN(along_a, along_b), start = along_a < along_b ? other_a : other_b;
        int rise = other_a + other_b - 2 * start;
        int own_first = cp_column_after(CP_MIN(ax, bx)), own_end = cp_column_after(CP_MAX(ax, bx));
        float inverse_slope = (float)height / (float)(rise + (rise == 0));
        edges->first[i] = CP_MAX(own_first, first);
        edges->end[i] = CP_MIN(own_end, end);
        edges->length[i] = longer;
        edges->offset[i] =
            width < height ? 2 - start : 2 + (rise < 0) - top; /* of two steps, the upper counts */
        edges->start[i] = start;
        edges->top[i] = top;
        edges->inverse_slope[i] = width < height ? inverse_slope : 0;
        edges->slope[i] = (double)rise / (longer + (longer == 0));
    }
}

CP_AVX2 static void mark_crossings(cp_bitmap bitmap, cp_polygon_frame frame, crossing_list *restrict list,
                                   int count)
{
    int padded = whole_vectors(count);
    store_lanes(list->x + count, _mm256_setzero_si256());
    store_lanes(list->distance + count, _mm256_setzero_si256());
    store_lanes(list->start + count, _mm256_setzero_si256());
    store_lanes(list->top + count, _mm256_setzero_si256());
    memset(list->inverse_slope + count, 0, LANES * sizeof(float));
    memset(list->slope + count, 0, LANES * sizeof(double));
    int32_t columns[MOST_CROSSINGS + LANES], rows[MOST_CROSSINGS + LANES];
    int x_sign = frame.across.sign, x_shift = frame.across.shift, y_sign = frame.down.sign,
        y_shift = frame.down.shift;
    int left = bitmap.rect.x1 + (x_sign < 0), first_row = bitmap.rect.y1, spare_row = bitmap.rect.y2;
#pragma omp simd
    for (int i = 0; i < padded; i++) {
        float inverse_slope = list->inverse_slope[i];
        int distance = list->distance[i], start = list->start[i];
        int nearest = (int)(((float)distance + 0.5F) * inverse_slope +
                            0.5F); /* NOLINT(bugprone-incorrect-roundings): never negative */
        int steps = inverse_slope == 0 ? distance : nearest;
        int reached = cp_walk_to(start, list->slope[i], steps);
        int has_passed = (reached > start + distance) == (inverse_slope > 0);
        int on_steep = list->top[i] + steps - has_passed;
        int fifth = inverse_slope == 0 ? reached : on_steep;
        int y = y_sign * ((fifth + 2) / 5 + y_shift);
        y = CP_MAX(y, first_row);
        rows[i] = CP_MIN(y, spare_row) - first_row;
        columns[i] = x_sign * (list->x[i] + x_shift) - left;
    }
    for (int i = 0; i < count; i++) {
        size_t column = (size_t)columns[i];
        bitmap.words[(size_t)rows[i] * bitmap.row_words + column / 64] ^= (uint64_t)1 << column % 64;
    }
}

/* It writes a whole vector of crossings, from column `x` on. The next overwrites those that are not real. */
CP_AVX2 static inline void list_crossings(const edge_list *edges, int edge, int x, crossing_list *list,
                                          int at)
{
    const __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
                  fifths = _mm256_setr_epi32(0, 5, 10, 15, 20, 25, 30, 35);
    store_lanes(list->x + at, _mm256_add_epi32(_mm256_set1_epi32(x), lanes));
    store_lanes(list->distance + at,
                _mm256_add_epi32(_mm256_set1_epi32(5 * x + edges->offset[edge]), fifths));
    store_lanes(list->start + at, _mm256_set1_epi32(edges->start[edge]));
    store_lanes(list->top + at, _mm256_set1_epi32(edges->top[edge]));
    _mm256_storeu_ps(list->inverse_slope + at, _mm256_set1_ps(edges->inverse_slope[edge]));
    _mm256_storeu_pd(list->slope + at, _mm256_set1_pd(edges->slope[edge]));
    _mm256_storeu_pd(list->slope + at + LANES / 2, _mm256_set1_pd(edges->slope[edge]));
}

/* The edges between `count` + 1 vertices. */
CP_AVX2 static void mark_edges(const cp_bitmap *bitmap, const cp_polygon_frame *frame, vertex_list *units,
                               int count)
{
    vertex_list fifths;
    edge_list edges;
    crossing_list list;
    memset(units->x + count + 1, 0, LANES * sizeof(int32_t));
    memset(units->y + count + 1, 0, LANES * sizeof(int32_t));
    find_fifths(*frame, units, count + 1, &fifths);
    find_edges(&frame->across, &fifths, count, &edges);
    int listed = 0;
    for (int i = 0; i < count; i++) {
        if (edges.length[i] >= LONG_EDGE) {
            cp_mark_polygon_edge(bitmap, frame, (cp_fifths){.x = fifths.x[i], .y = fifths.y[i]},
                                 (cp_fifths){.x = fifths.x[i + 1], .y = fifths.y[i + 1]});
            continue;
        }
        int x = edges.first[i];
        do { /* also for an edge that crosses none, which is cheaper than asking */
            if (listed > MOST_CROSSINGS - LANES) {
                mark_crossings(*bitmap, *frame, &list, listed);
                listed = 0;
            }
            list_crossings(&edges, i, x, &list, listed);
            listed += CP_CLAMP(edges.end[i] - x, 0, LANES);
            x += LANES;
        } while (x < edges.end[i]);
    }
    mark_crossings(*bitmap, *frame, &list, listed);
}

CP_AVX2 const uint8_t *cp_mark_polygon_avx2(const cp_bitmap *bitmap, const cp_polygon_frame *frame,
                                            const uint8_t *code)
{
    cp_vertex_reader vertex = cp_vertices_begin(code);
    cp_vertices_next(&vertex);
    const cp_vertex_reader first = vertex;
    vertex_list units;
    for (bool closed = false; !closed;) {
        int count = 0;
        do {
            units.x[count] = vertex.x;
            units.y[count] = vertex.y;
            count++;
        } while (count < MOST_EDGES && cp_vertices_next(&vertex));
        closed = !cp_vertices_next(&vertex);
        units.x[count] = closed ? first.x : vertex.x;
        units.y[count] = closed ? first.y : vertex.y;
        mark_edges(bitmap, frame, &units, count);
    }
    return vertex.code;
}

#endif
