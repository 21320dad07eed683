/* Convex hulls, of integer coordinates so that they are exact, and their minimum-area rectangles. */
#ifndef CP_BASE_HULL_H
#define CP_BASE_HULL_H

#include "base/affine.h"
#include "base/sort.h"

/* Twice the signed area of the triangle. */
static inline double cp_side_of(cp_point a, cp_point b, cp_point p)
{
    return (b.x - a.x) * (p.y - a.y) - (b.y - a.y) * (p.x - a.x);
}

/* A point as cp_convex_hull takes it. */
cp_keyed cp_hull_point(int x, int y);

/* Reorders the points, and returns the hull's size. `hull` has room for twice the count. */
size_t cp_convex_hull(cp_keyed *points, size_t count, cp_point *hull);

typedef struct {
    cp_point along; /* a unit vector */
    cp_box extent;  /* along that, and across it */
} cp_turned_box;

cp_turned_box cp_least_rectangle(const cp_point *hull, size_t size);

/* The bounding rectangle that has a side along this unit vector. */
cp_turned_box cp_rectangle_along(const cp_point *hull, size_t size, cp_point along);

/* Clockwise on the screen. */
static inline void cp_turned_box_corners(cp_turned_box box, cp_point corners[4])
{
    for (int i = 0; i < 4; i++) {
        double u = i == 1 || i == 2 ? box.extent.x2 : box.extent.x1;
        double v = i < 2 ? box.extent.y1 : box.extent.y2;
        corners[i] = (cp_point){u * box.along.x - v * box.along.y, u * box.along.y + v * box.along.x};
    }
}

/* An upright box, turned clockwise about its centre by `angle` radians. */
static inline cp_turned_box cp_turn_box(cp_box box, double angle)
{
    cp_point along = {cos(angle), sin(angle)};
    cp_point center = {(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2};
    double du = center.x * along.x + center.y * along.y - center.x;
    double dv = center.y * along.x - center.x * along.y - center.y;
    return (cp_turned_box){along, {box.x1 + du, box.y1 + dv, box.x2 + du, box.y2 + dv}};
}

/* ---- Rotated boxes as five floats, which base/rotated_box.h describes ---- */

static inline cp_turned_box cp_turned_box_of(const float box[5])
{
    cp_box unturned = {box[0] - box[2] / 2.0, box[1] - box[3] / 2.0, box[0] + box[2] / 2.0,
                       box[1] + box[3] / 2.0};
    return cp_turn_box(unturned, box[4]);
}

/* The axis-aligned bounding box. */
static inline cp_box cp_rotated_bounds(const float box[5])
{
    double along = fabs(cos((double)box[4]));
    double across = fabs(sin((double)box[4]));
    double reach_x = (along * box[2] + across * box[3]) / 2;
    double reach_y = (across * box[2] + along * box[3]) / 2;
    return (cp_box){box[0] - reach_x, box[1] - reach_y, box[0] + reach_x, box[1] + reach_y};
}

void cp_le90_of_turned(cp_turned_box turned, float box[5]);

static inline void cp_le90_of_upright(cp_box upright, float box[5])
{
    cp_le90_of_turned((cp_turned_box){.along = {1, 0}, .extent = upright}, box);
}

/* Maps it in place, and leaves it in le90. Unequal scales make a parallelogram of it. The result then has the
 * centre and the area of that, and the length and the direction of what were the long sides. */
void cp_map_rotated_box(cp_map map, float box[5]);

#endif
