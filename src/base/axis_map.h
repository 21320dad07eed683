/* Maps made of resizing, shifting and mirroring, which treat each axis on its own. */
#ifndef CP_BASE_AXIS_MAP_H
#define CP_BASE_AXIS_MAP_H

#include <math.h>

#include "base/rect.h"

/* x -> scale * x + offset; a negative scale mirrors. */
typedef struct {
    double scale, offset;
} cp_axis;

typedef struct {
    cp_axis x, y;
} cp_map;

/* A box or region, in continuous coordinates. */
typedef struct {
    double x1, y1, x2, y2;
} cp_box;

#define CP_IDENTITY_MAP ((cp_map){{1, 0}, {1, 0}})

CP_ANYWHERE double cp_axis_apply(cp_axis axis, double value)
{
    return axis.scale * value + axis.offset;
}

static inline cp_axis cp_axis_then(cp_axis first, cp_axis second)
{
    return (cp_axis){first.scale * second.scale, cp_axis_apply(second, first.offset)};
}

static inline cp_map cp_map_then(cp_map first, cp_map second)
{
    return (cp_map){cp_axis_then(first.x, second.x), cp_axis_then(first.y, second.y)};
}

static inline cp_map cp_map_inverse(cp_map map)
{
    return (cp_map){{1 / map.x.scale, -map.x.offset / map.x.scale},
                    {1 / map.y.scale, -map.y.offset / map.y.scale}};
}

static inline cp_map cp_map_shift(int dx, int dy)
{
    return (cp_map){{1, (double)dx}, {1, (double)dy}};
}

static inline cp_box cp_map_box(cp_map map, cp_box box)
{
    double xa = cp_axis_apply(map.x, box.x1), xb = cp_axis_apply(map.x, box.x2);
    double ya = cp_axis_apply(map.y, box.y1), yb = cp_axis_apply(map.y, box.y2);
    return (cp_box){CP_MIN(xa, xb), CP_MIN(ya, yb), CP_MAX(xa, xb), CP_MAX(ya, yb)};
}

static inline cp_box cp_box_of_rect(cp_rect r)
{
    return (cp_box){(double)r.x1, (double)r.y1, (double)r.x2, (double)r.y2};
}

/* From COCO's x, y, width and height. */
static inline cp_box cp_box_of_xywh(const double box[4])
{
    return (cp_box){box[0], box[1], box[0] + box[2], box[1] + box[3]};
}

static inline bool cp_box_empty(cp_box box)
{
    return !(box.x2 > box.x1 && box.y2 > box.y1);
}

/* Its left and top edges count as within it. */
static inline bool cp_box_holds(cp_box box, double x, double y)
{
    return x >= box.x1 && x < box.x2 && y >= box.y1 && y < box.y2;
}

static inline double cp_box_area(cp_box box)
{
    return cp_box_empty(box) ? 0 : (box.x2 - box.x1) * (box.y2 - box.y1);
}

/* The result is empty if they do not meet. */
static inline cp_box cp_box_clip(cp_box box, cp_box bounds)
{
    return (cp_box){CP_CLAMP(box.x1, bounds.x1, bounds.x2), CP_CLAMP(box.y1, bounds.y1, bounds.y2),
                    CP_CLAMP(box.x2, bounds.x1, bounds.x2), CP_CLAMP(box.y2, bounds.y1, bounds.y2)};
}

/* Every pixel that the box touches. */
static inline cp_rect cp_box_cover(cp_box box)
{
    return (cp_rect){cp_floor(box.x1), cp_floor(box.y1), cp_ceil(box.x2), cp_ceil(box.y2)};
}

/* Just past a pixel's centre, so that an edge through centres falls the same way whatever its rounding. */
#define CP_PIXEL_MIDDLE 0.5000001

/* The pixels whose centres the box holds. */
static inline cp_rect cp_box_pixels(cp_box box)
{
    cp_rect r = {cp_ceil(box.x1 - CP_PIXEL_MIDDLE), cp_ceil(box.y1 - CP_PIXEL_MIDDLE),
                 cp_ceil(box.x2 - CP_PIXEL_MIDDLE), cp_ceil(box.y2 - CP_PIXEL_MIDDLE)};
    return cp_rect_empty(r) ? (cp_rect){0} : r;
}

#endif
