#include "coco/polygon_export.h"

#include <stdlib.h>

#include "base/json_write.h"
#include "base/memory.h"

typedef struct {
    double at[2];
} vertex;

typedef struct {
    vertex *vertices;
    size_t count, capacity;
    bool failed;
} polygon;

static void add_vertex(polygon *to, vertex point)
{
    if (CP_GROW(to->vertices, to->capacity, to->count + 1))
        to->vertices[to->count++] = point;
    else
        to->failed = true;
}

/* Vertices such as 10.1 sit on a tie between two fifths, which a shift could tip the other way. */
static double place(cp_axis axis, int32_t units)
{
    double source = (double)units / CP_VERTEX_UNITS,
           placed = round(cp_axis_apply(axis, source) * 1000) / 1000;
    if (axis.scale != 1 || axis.offset != floor(axis.offset) || source < 0 || placed < 0)
        return placed;
    return placed + 0.001 * (cp_to_fifths(source) + 5 * (int)axis.offset - cp_to_fifths(placed));
}

/* Keeps the side where `sign` * (coordinate - limit) is not negative (Sutherland and Hodgman). Pieces of a
 * concave polygon stay joined along the cut, by edges that enclose nothing. */
static void cut(const polygon *from, polygon *to, int axis, double limit, double sign)
{
    to->count = 0;
    for (size_t i = 0; i < from->count; i++) {
        vertex a = from->vertices[i], b = from->vertices[(i + 1) % from->count];
        double depth_a = sign * (a.at[axis] - limit), depth_b = sign * (b.at[axis] - limit);
        if (depth_a >= 0)
            add_vertex(to, a);
        if (depth_a * depth_b < 0) {
            vertex crossing;
            crossing.at[axis] = limit;
            crossing.at[!axis] = a.at[!axis] + (b.at[!axis] - a.at[!axis]) * depth_a / (depth_a - depth_b);
            add_vertex(to, crossing);
        }
    }
}

void cp_put_polygons(cp_buffer *out, cp_shape shape, cp_map map, const cp_box *clip)
{
    polygon part = {0}, spare = {0};
    cp_put_open(out, "segmentation", '[');
    for (uint32_t parts = cp_code_read(&shape.code); parts; parts--) {
        cp_vertex_reader reader = cp_vertices_begin(shape.code);
        for (part.count = 0; cp_vertices_next(&reader);)
            add_vertex(&part, (vertex){{place(map.x, reader.x), place(map.y, reader.y)}});
        shape.code = reader.code;
        for (int axis = 0; clip && axis < 2; axis++) {
            cut(&part, &spare, axis, axis ? clip->y1 : clip->x1, 1);
            cut(&spare, &part, axis, axis ? clip->y2 : clip->x2, -1);
        }
        if (part.count < 3)
            continue;
        cp_put_open(out, NULL, '[');
        for (size_t i = 0; i < 2 * part.count; i++)
            cp_put_fixed(out, NULL, part.vertices[i / 2].at[i % 2]);
        cp_put_close(out, ']');
    }
    cp_put_close(out, ']');
    out->failed |= part.failed || spare.failed;
    free(part.vertices);
    free(spare.vertices);
}
