#include "coco/shape_hull.h"

#include <stdlib.h>

#include "base/memory.h"

/* These two list points in CP_VERTEX_UNITS, and return how many there are. `points` may be NULL. */

static size_t list_vertices(const uint8_t *code, cp_keyed *points)
{
    size_t count = 0;
    for (uint32_t parts = cp_code_read(&code); parts--;) {
        cp_vertex_reader reader = cp_vertices_begin(code);
        for (; cp_vertices_next(&reader); count++)
            if (points)
                points[count] = cp_hull_point(reader.x, reader.y);
        code = reader.code;
    }
    return count;
}

/* The outer corners of each column's first and last pixels. */
static size_t list_column_corners(const uint8_t *code, cp_keyed *points)
{
    size_t count = 0;
    cp_run_reader runs = cp_runs_begin(code);
    for (bool more = cp_runs_next(&runs); more; count += 4) {
        cp_rect column = {(int)runs.x, (int)runs.y1, (int)runs.x + 1, (int)runs.y2};
        for (; more && (int)runs.x == column.x1; more = cp_runs_next(&runs))
            column.y2 = (int)runs.y2;
        for (size_t corner = 0; points && corner < 4; corner++)
            points[count + corner] = cp_hull_point(CP_VERTEX_UNITS * (corner % 2 ? column.x2 : column.x1),
                                                   CP_VERTEX_UNITS * (corner / 2 ? column.y2 : column.y1));
    }
    return count;
}

static size_t list_points(cp_shape shape, cp_keyed *points)
{
    if (shape.kind == CP_SHAPE_POLYGONS)
        return list_vertices(shape.code, points);
    return shape.kind == CP_SHAPE_RUNS ? list_column_corners(shape.code, points) : 0;
}

size_t cp_shape_hull_points(cp_shape shape)
{
    return list_points(shape, NULL);
}

size_t cp_shape_hull(const cp_hull_scratch *scratch, cp_shape shape)
{
    size_t size = cp_convex_hull(scratch->points, list_points(shape, scratch->points), scratch->hull);
    for (cp_point *p = scratch->hull; p < scratch->hull + size; p++)
        *p = (cp_point){p->x / CP_VERTEX_UNITS, p->y / CP_VERTEX_UNITS};
    return size;
}

bool cp_fit_rectangle(cp_rectangle_fitter *fitter, cp_shape shape, cp_box upright, float box[5])
{
    cp_hull_scratch *scratch = &fitter->scratch;
    size_t points = cp_shape_hull_points(shape);
    cp_le90_of_upright(upright, box);
    if (!points)
        return true;
    if (!CP_GROW(scratch->points, fitter->point_capacity, points) ||
        !CP_GROW(scratch->hull, fitter->hull_capacity, 2 * points))
        return false;
    size_t size = cp_shape_hull(scratch, shape);
    if (size)
        cp_le90_of_turned(cp_least_rectangle(scratch->hull, size), box);
    return true;
}

void cp_rectangle_fitter_free(cp_rectangle_fitter *fitter)
{
    free(fitter->scratch.points);
    free(fitter->scratch.hull);
}
