/* The convex hull of a shape, and the rectangle of least area around it. Neither is clipped to the image. */
#ifndef CP_COCO_SHAPE_HULL_H
#define CP_COCO_SHAPE_HULL_H

#include "base/hull.h"
#include "coco/shape.h"

/* One thread's room to work in. */
typedef struct {
    cp_keyed *points;
    cp_point *hull; /* for twice as many */
} cp_hull_scratch;

/* The room that it needs: its vertices, or four corners for each column of its runs. */
size_t cp_shape_hull_points(cp_shape shape);

/* Leaves the hull in `scratch->hull`, in pixels, and returns its size. */
size_t cp_shape_hull(const cp_hull_scratch *scratch, cp_shape shape);

/* A scratch that grows as it must. Start from zeros, and free it when done. */
typedef struct {
    cp_hull_scratch scratch;
    size_t point_capacity, hull_capacity;
} cp_rectangle_fitter;

/* The most that a fitter takes for each column of a mask, since its arrays double as they grow. */
enum { CP_FITTER_COLUMN_BYTES = 2 * 4 * (sizeof(cp_keyed) + 2 * sizeof(cp_point)) };

/* The least rectangle in le90, or `upright` if there is no shape or it is empty. False if memory runs out. */
bool cp_fit_rectangle(cp_rectangle_fitter *fitter, cp_shape shape, cp_box upright, float box[5]);
void cp_rectangle_fitter_free(cp_rectangle_fitter *fitter);

#endif
