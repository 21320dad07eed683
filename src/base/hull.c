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

cp_turned_box cp_rectangle_along(const cp_point *hull, size_t size, cp_point along)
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
    cp_turned_box best = cp_rectangle_along(hull, size, (cp_point){1, 0});
    for (size_t i = 0; i < size; i++) {
        cp_point a = hull[i], b = hull[(i + 1) % size];
        double length = sqrt((b.x - a.x) * (b.x - a.x) + (b.y - a.y) * (b.y - a.y));
        if (length < rounding)
            continue;
        cp_turned_box tried =
            cp_rectangle_along(hull, size, (cp_point){(b.x - a.x) / length, (b.y - a.y) / length});
        if (cp_box_area(tried.extent) < cp_box_area(best.extent) * (1 - rounding))
            best = tried;
    }
    return best;
}

/* The float nearest to pi/2 lies beyond it, so the range ends one short of that. */
static float fold_angle(double angle)
{
    const double rounding = 1e-9;
    const float most = nextafterf((float)(CP_PI / 2), 0);
    float folded = (float)(angle - CP_PI * floor(angle / CP_PI + 0.5 + rounding));
    return CP_CLAMP(folded, -most, most) + 0;
}

static void set_sides(float box[5], double length, double breadth, cp_point along)
{
    double quarter_turn = (float)length < (float)breadth ? CP_PI / 2 : 0;
    box[2] = (float)fmax(length, breadth);
    box[3] = (float)fmin(length, breadth);
    box[4] = fold_angle(atan2(along.y, along.x) + quarter_turn);
}

void cp_le90_of_turned(cp_turned_box turned, float box[5])
{
    cp_box extent = turned.extent;
    double u = (extent.x1 + extent.x2) / 2;
    double v = (extent.y1 + extent.y2) / 2;
    box[0] = (float)(u * turned.along.x - v * turned.along.y);
    box[1] = (float)(u * turned.along.y + v * turned.along.x);
    set_sides(box, extent.x2 - extent.x1, extent.y2 - extent.y1, turned.along);
}

void cp_map_rotated_box(cp_map map, float box[5])
{
    double length = fmaxf(box[2], box[3]);
    double breadth = fminf(box[2], box[3]);
    double angle = box[4] + (box[2] < box[3] ? CP_PI / 2 : 0);
    cp_point along = {map.x.scale * cos(angle), map.y.scale * sin(angle)};
    double stretch = hypot(along.x, along.y);
    box[0] = (float)cp_axis_apply(map.x, box[0]);
    box[1] = (float)cp_axis_apply(map.y, box[1]);
    set_sides(box, length * stretch, breadth * fabs(map.x.scale * map.y.scale) / stretch, along);
}
