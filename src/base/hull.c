#include "base/hull.h"

#define X_BIAS 0x1p31

/* Sorting these orders them by y and then by x. */
cp_keyed cp_hull_point(int x, int y)
{
    return (cp_keyed){y, (uint32_t)(x + X_BIAS)};
}

/* Andrew's monotone chain, down one side of the sorted points and up the other. */
size_t cp_convex_hull(cp_keyed *points, size_t count, cp_point *hull)
{
    cp_sort_keyed(points, count);
    size_t size = 0;
    for (int side = 0; side < 2 && count; side++) {
        for (size_t i = 0, start = size; i < count; i++) {
            cp_keyed keyed = points[side ? count - 1 - i : i];
            cp_point point = {keyed.index - X_BIAS, keyed.key};
            while (size >= start + 2 && cp_side_of(hull[size - 2], hull[size - 1], point) <= 0)
                size--;
            hull[size++] = point;
        }
        size--; /* the other side starts with it */
    }
    return size;
}

static cp_turned_box enclose(const cp_point *hull, size_t size, cp_point along)
{
    cp_box extent = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (const cp_point *p = hull; p < hull + size; p++) {
        double u = p->x * along.x + p->y * along.y, v = p->y * along.x - p->x * along.y;
        extent =
            (cp_box){CP_MIN(extent.x1, u), CP_MIN(extent.y1, v), CP_MAX(extent.x2, u), CP_MAX(extent.y2, v)};
    }
    return (cp_turned_box){along, extent};
}

/* One of its sides lies along an edge of the hull. The upright one wins a tie. */
cp_turned_box cp_least_rectangle(const cp_point *hull, size_t size)
{
    const double rounding = 1e-9;
    cp_turned_box best = enclose(hull, size, (cp_point){1, 0});
    for (size_t i = 0; i < size; i++) {
        cp_point a = hull[i], b = hull[(i + 1) % size];
        double length = sqrt((b.x - a.x) * (b.x - a.x) + (b.y - a.y) * (b.y - a.y));
        if (length < rounding)
            continue;
        cp_turned_box tried = enclose(hull, size, (cp_point){(b.x - a.x) / length, (b.y - a.y) / length});
        if (cp_box_area(tried.extent) < cp_box_area(best.extent) * (1 - rounding))
            best = tried;
    }
    return best;
}
