/* Affine maps. One without rotation or shear gives the same bits as a cp_map. */
#ifndef CP_BASE_AFFINE_H
#define CP_BASE_AFFINE_H

#include "base/axis_map.h"

typedef struct {
    double x, y;
} cp_point;

/* x' = xx x + xy y + x0, and y' = yx x + yy y + y0. */
typedef struct {
    double xx, xy, x0, yx, yy, y0;
} cp_affine;

#define CP_IDENTITY ((cp_affine){1, 0, 0, 0, 1, 0})

static inline cp_affine cp_affine_of(cp_map map)
{
    return (cp_affine){map.x.scale, 0, map.x.offset, 0, map.y.scale, map.y.offset};
}

static inline cp_affine cp_affine_shift(double dx, double dy)
{
    return (cp_affine){1, 0, dx, 0, 1, dy};
}

/* Whether it has no rotation or shear, so that cp_affine_axes is the whole map. */
static inline bool cp_affine_is_straight(cp_affine a)
{
    return a.xy == 0 && a.yx == 0;
}

static inline bool cp_affine_swaps_axes(cp_affine a)
{
    return a.xx == 0 && a.yy == 0;
}

static inline cp_map cp_affine_axes(cp_affine a)
{
    return (cp_map){{a.xx, a.x0}, {a.yy, a.y0}};
}

static inline cp_point cp_affine_apply(cp_affine a, cp_point p)
{
    return (cp_point){a.xx * p.x + a.xy * p.y + a.x0, a.yx * p.x + a.yy * p.y + a.y0};
}

static inline cp_affine cp_affine_then(cp_affine first, cp_affine second)
{
    cp_point origin = cp_affine_apply(second, (cp_point){first.x0, first.y0});
    return (cp_affine){
        second.xx * first.xx + second.xy * first.yx, second.xx * first.xy + second.xy * first.yy, origin.x,
        second.yx * first.xx + second.yy * first.yx, second.yx * first.xy + second.yy * first.yy, origin.y};
}

static inline cp_affine cp_affine_inverse(cp_affine a)
{
    if (cp_affine_is_straight(a))
        return cp_affine_of(cp_map_inverse(cp_affine_axes(a)));
    double determinant = a.xx * a.yy - a.xy * a.yx;
    cp_affine back = {a.yy / determinant, -a.xy / determinant, 0, -a.yx / determinant, a.xx / determinant, 0};
    return cp_affine_then(cp_affine_shift(-a.x0, -a.y0), back);
}

/* Clockwise on the screen, about the origin. Quarter turns are exact. */
static inline cp_affine cp_affine_turn(double degrees, double scale)
{
    double cosine = cos(degrees * CP_PI / 180), sine = sin(degrees * CP_PI / 180);
    if (fmod(degrees, 90) == 0) {
        cosine = round(cosine);
        sine = round(sine);
    }
    return (cp_affine){scale * cosine, -scale * sine, 0, scale * sine, scale * cosine, 0};
}

/* The map with `center` as its origin. */
static inline cp_affine cp_affine_about(cp_affine a, cp_point center)
{
    return cp_affine_then(cp_affine_then(cp_affine_shift(-center.x, -center.y), a),
                          cp_affine_shift(center.x, center.y));
}

/* The bounding box of the mapped corners. */
static inline cp_box cp_affine_box(cp_affine a, cp_box box)
{
    if (cp_affine_is_straight(a))
        return cp_map_box(cp_affine_axes(a), box);
    cp_box by_x = cp_map_box((cp_map){{a.xx, a.x0}, {a.yx, a.y0}}, (cp_box){box.x1, box.x1, box.x2, box.x2}),
           by_y = cp_map_box((cp_map){{a.xy, 0}, {a.yy, 0}}, (cp_box){box.y1, box.y1, box.y2, box.y2});
    return (cp_box){by_x.x1 + by_y.x1, by_x.y1 + by_y.y1, by_x.x2 + by_y.x2, by_x.y2 + by_y.y2};
}

#endif
