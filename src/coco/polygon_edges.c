#include "coco/polygon_edges.h"

#include <stdlib.h>

/* The last step of a steep edge before it passes from fifth `before` to the next, or back. The crossing is
 * beside the step that is nearest to it, unless the edge is so long that rounding adds up to whole steps. */
static inline int steep_crossing(cp_fifths top, double slope, double inverse_slope, int height, int before)
{
    enum { LONG_EDGE = 1000000 };
    int step = (int)((before + 0.5 - top.x) * inverse_slope +
                     0.5); /* NOLINT(bugprone-incorrect-roundings): never negative */
    bool rightwards = slope > 0;
    if (height < LONG_EDGE)
        return step - ((cp_walk_to(top.x, slope, step) > before) == rightwards);
    step = CP_MIN(step, height - 1);
    while (step > 0 && (cp_walk_to(top.x, slope, step) > before) == rightwards)
        step--;
    while (step < height - 1 && (cp_walk_to(top.x, slope, step + 1) > before) != rightwards)
        step++;
    return step;
}

void cp_mark_polygon_edge(const cp_bitmap *bitmap, const cp_polygon_frame *frame, cp_fifths a, cp_fifths b)
{
    const cp_split_axis *across = &frame->across, *down = &frame->down;
    cp_fifths left = a.x < b.x ? a : b, right = a.x < b.x ? b : a;
    int first = CP_MAX(cp_column_after(left.x), across->first);
    int end = CP_MIN(cp_column_after(right.x), across->end);
    if (first >= end)
        return;
    int width = right.x - left.x, height = abs(right.y - left.y);
    if (width >= height) {
        double slope = (double)(right.y - left.y) / width;
        int to_upper = 2 + (slope < 0) - left.x; /* of the two steps, the upper one counts */
        for (int x = first; x < end; x++)
            cp_mark_split_edge(bitmap, across, down, x,
                               (cp_walk_to(left.y, slope, 5 * x + to_upper) + 2) / 5);
    } else {
        cp_fifths top = a.y < b.y ? a : b, bottom = a.y < b.y ? b : a;
        double slope = (double)(bottom.x - top.x) / height,
               inverse_slope = (double)height / (bottom.x - top.x);
        for (int x = first; x < end; x++)
            cp_mark_split_edge(bitmap, across, down, x,
                               (top.y + steep_crossing(top, slope, inverse_slope, height, 5 * x + 2) + 2) /
                                   5);
    }
}

const uint8_t *cp_mark_polygon_portable(const cp_bitmap *bitmap, const cp_polygon_frame *frame,
                                        const uint8_t *code)
{
    cp_vertex_reader vertex = cp_vertices_begin(code);
    cp_vertices_next(&vertex);
    cp_fifths first = cp_vertex_to_fifths(frame, vertex.x, vertex.y), last = first;
    while (cp_vertices_next(&vertex)) {
        cp_fifths next = cp_vertex_to_fifths(frame, vertex.x, vertex.y);
        cp_mark_polygon_edge(bitmap, frame, last, next);
        last = next;
    }
    cp_mark_polygon_edge(bitmap, frame, last, first);
    return vertex.code;
}

#if CP_HAVE_AVX2

/* Found when the library is loaded, since reading the environment for each polygon would be slow. */
static bool has_avx2;

__attribute__((constructor)) static void find_avx2(void)
{
    __builtin_cpu_init();
    has_avx2 = cp_cpu_features() & CP_CPU_AVX2;
}

#endif

const uint8_t *cp_mark_polygon(const cp_bitmap *bitmap, const cp_polygon_frame *frame, const uint8_t *code)
{
#if CP_HAVE_AVX2
    if (has_avx2)
        return cp_mark_polygon_avx2(bitmap, frame, code);
#endif
    return cp_mark_polygon_portable(bitmap, frame, code);
}
