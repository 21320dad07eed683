#include "base/region.h"

#include <string.h>

#include "base/hull.h"

int cp_region_corners(const cp_region *region, cp_point corners[CP_REGION_CORNERS])
{
    cp_box b = region->bounds;
    if (region->count)
        memcpy(corners, region->corners, (size_t)region->count * sizeof *corners);
    else
        memcpy(corners, (cp_point[]){{b.x1, b.y1}, {b.x2, b.y1}, {b.x2, b.y2}, {b.x1, b.y2}},
               4 * sizeof *corners);
    return region->count ? region->count : 4;
}

static void find_bounds(cp_region *region)
{
    if (region->count < 3) {
        cp_region_set(region, (cp_box){0});
        return;
    }
    cp_box bounds = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    for (const cp_point *p = region->corners; p < region->corners + region->count; p++)
        bounds = (cp_box){CP_MIN(bounds.x1, p->x), CP_MIN(bounds.y1, p->y), CP_MAX(bounds.x2, p->x),
                          CP_MAX(bounds.y2, p->y)};
    region->bounds = bounds;
}

static void list_corners(cp_region *region)
{
    if (!region->count)
        region->count = cp_region_corners(region, region->corners);
}

void cp_region_move(cp_region *region, cp_affine by)
{
    if (!region->count && (cp_affine_is_straight(by) || cp_affine_swaps_axes(by))) {
        region->bounds = cp_affine_box(by, region->bounds);
        return;
    }
    if (cp_box_empty(region->bounds))
        return;
    list_corners(region);
    for (cp_point *p = region->corners; p < region->corners + region->count; p++)
        *p = cp_affine_apply(by, *p);
    find_bounds(region);
}

/* Keeps the side of the line through a and b that `inside` is on. A corner that is on the line but for
 * rounding stays one corner. */
static void cut(cp_region *region, cp_point a, cp_point b, cp_point inside)
{
    const double rounding = 1e-9;
    double length = hypot(b.x - a.x, b.y - a.y), unit = (cp_side_of(a, b, inside) < 0 ? -1 : 1) / length;
    if (length < 1e-6)
        return;
    cp_point kept[2 * CP_REGION_CORNERS];
    int count = 0;
    for (int i = 0; i < region->count; i++) {
        cp_point p = region->corners[i], q = region->corners[(i + 1) % region->count];
        double from = unit * cp_side_of(a, b, p), to = unit * cp_side_of(a, b, q), share = from / (from - to);
        if (from >= -rounding)
            kept[count++] = p;
        if (CP_MIN(from, to) < -rounding && CP_MAX(from, to) > rounding)
            kept[count++] = (cp_point){p.x + share * (q.x - p.x), p.y + share * (q.y - p.y)};
    }
    region->count = CP_MIN(count, CP_REGION_CORNERS);
    memcpy(region->corners, kept, (size_t)region->count * sizeof *kept);
}

void cp_region_intersect(cp_region *region, const cp_region *other)
{
    cp_box both = cp_box_clip(region->bounds, other->bounds);
    if ((!region->count && !other->count) || cp_box_empty(both)) {
        cp_region_set(region, both);
        return;
    }
    cp_point edges[CP_REGION_CORNERS], inside = {0, 0};
    int count = cp_region_corners(other, edges);
    for (int i = 0; i < count; i++)
        inside = (cp_point){inside.x + edges[i].x / count, inside.y + edges[i].y / count};
    list_corners(region);
    for (int i = 0; i < count; i++)
        cut(region, edges[i], edges[(i + 1) % count], inside);
    find_bounds(region);
    region->bounds = cp_box_clip(region->bounds, both);
}

void cp_region_crop(cp_region *region, cp_box box)
{
    cp_region other;
    cp_region_set(&other, box);
    cp_region_intersect(region, &other);
}

cp_rect cp_region_row(const cp_region *region, int y)
{
    cp_rect row = cp_box_pixels(region->bounds);
    row = cp_rect_intersect(row, (cp_rect){row.x1, y, row.x2, y + 1});
    if (!region->count || cp_rect_empty(row))
        return row;
    double middle = y + CP_PIXEL_MIDDLE, left = row.x2, right = row.x1;
    cp_point p = region->corners[region->count - 1];
    for (const cp_point *q = region->corners; q < region->corners + region->count; p = *q++) {
        if ((p.y <= middle) == (q->y <= middle))
            continue;
        double x = p.x + (middle - p.y) / (q->y - p.y) * (q->x - p.x);
        left = CP_MIN(left, x);
        right = CP_MAX(right, x);
    }
    return cp_rect_intersect(row, cp_box_pixels((cp_box){left, y, right, y + 1}));
}

bool cp_region_holds(const cp_region *region, cp_rect rect)
{
    return cp_rect_contains(cp_region_row(region, rect.y1),
                            (cp_rect){rect.x1, rect.y1, rect.x2, rect.y1 + 1}) &&
           cp_rect_contains(cp_region_row(region, rect.y2 - 1),
                            (cp_rect){rect.x1, rect.y2 - 1, rect.x2, rect.y2});
}

bool cp_region_holds_point(const cp_region *region, cp_point point)
{
    const double rounding = 1e-6;
    cp_point corners[CP_REGION_CORNERS];
    int count = cp_region_corners(region, corners);
    double winding = 0;
    for (int i = 2; i < count; i++)
        winding += cp_side_of(corners[0], corners[i - 1], corners[i]);
    for (int i = 0; i < count; i++) {
        cp_point a = corners[i], b = corners[(i + 1) % count];
        double slack = rounding * (1 + hypot(b.x - a.x, b.y - a.y));
        if (copysign(1, winding) * cp_side_of(a, b, point) < -slack)
            return false;
    }
    return !cp_box_empty(region->bounds);
}
