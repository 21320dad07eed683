/* Marks where a polygon's edges cross the columns of a bitmap.
 *
 * pycocotools walks each edge over a grid of fifths of a pixel, and notes the row wherever the walk passes a
 * column's centre, between fifths 2 and 3. These functions find the same rows without the walk. */
#ifndef CP_COCO_POLYGON_EDGES_H
#define CP_COCO_POLYGON_EDGES_H

#include "base/cpu.h"
#include "coco/bitmap.h"
#include "coco/shape.h"

/* One axis of a map, split into a scaling, in whose frame the shape is drawn, and a mirror and whole shift
 * that only move the pixels drawn. */
typedef struct {
    double scale, fraction;
    int shift, sign;
    int first, end; /* the window, in the frame of drawing */
} cp_split_axis;

/* Column `x` changes just above row `y`, both in the frame of drawing. */
static inline void cp_mark_split_edge(const cp_bitmap *bitmap, const cp_split_axis *across,
                                      const cp_split_axis *down, int x, int y)
{
    cp_bitmap_mark_edge(bitmap, across->sign * (x + across->shift) - (across->sign < 0),
                        down->sign * (y + down->shift));
}

/* `by_y` and `by_x` are what each coordinate adds to the other. */
typedef struct {
    cp_split_axis across, down;
    double by_y, by_x;
} cp_polygon_frame;

/* Each marks one part of a polygon, and returns the code of the next. cp_mark_polygon picks a twin. */
const uint8_t *cp_mark_polygon(const cp_bitmap *bitmap, const cp_polygon_frame *frame, const uint8_t *code);
const uint8_t *cp_mark_polygon_portable(const cp_bitmap *bitmap, const cp_polygon_frame *frame,
                                        const uint8_t *code);
const uint8_t *cp_mark_polygon_avx2(const cp_bitmap *bitmap, const cp_polygon_frame *frame,
                                    const uint8_t *code);

/* ---- What the twins share ---- */

typedef struct {
    int x, y;
} cp_fifths;

static inline cp_fifths cp_vertex_to_fifths(const cp_polygon_frame *f, int32_t x_units, int32_t y_units)
{
    const double farthest = 1e8; /* keeps differences of fifths within an int */
    double x = (double)x_units / CP_VERTEX_UNITS, y = (double)y_units / CP_VERTEX_UNITS;
    double new_x = x * f->across.scale + f->across.fraction + y * f->by_y,
           new_y = y * f->down.scale + f->down.fraction + x * f->by_x;
    new_x = CP_MAX(new_x, -farthest);
    new_y = CP_MAX(new_y, -farthest);
    return (cp_fifths){.x = cp_to_fifths(CP_MIN(new_x, farthest)),
                       .y = cp_to_fifths(CP_MIN(new_y, farthest))};
}

/* The first column whose centre lies past this fifth. */
static inline int cp_column_after(int fifth)
{
    return (CP_MAX(fifth, 0) + 2) / 5;
}

static inline int cp_walk_to(int start, double slope, int steps)
{
    return (int)(start + slope * steps +
                 .5); /* NOLINT(bugprone-incorrect-roundings): its rounding, exactly */
}

void cp_mark_polygon_edge(const cp_bitmap *bitmap, const cp_polygon_frame *frame, cp_fifths a, cp_fifths b);

#endif
