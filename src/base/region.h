/* A convex part of the plane: what is left of a rectangle after turns and crops. */
#ifndef CP_BASE_REGION_H
#define CP_BASE_REGION_H

#include "base/affine.h"

/* Each turn can add four corners. */
enum { CP_MOST_TURNS = 6, CP_REGION_CORNERS = 4 * CP_MOST_TURNS + 12 };

typedef struct {
    cp_box bounds;
    int count; /* 0 if it is just its bounds */
    cp_point corners[CP_REGION_CORNERS];
} cp_region;

static inline void cp_region_set(cp_region *region, cp_box box)
{
    region->bounds = box;
    region->count = 0;
}

void cp_region_move(cp_region *region, cp_affine by);
void cp_region_intersect(cp_region *region, const cp_region *other);
void cp_region_crop(cp_region *region, cp_box box);

/* Lists the corners in order round the region, also if it is just a box, and returns their number. */
int cp_region_corners(const cp_region *region, cp_point corners[CP_REGION_CORNERS]);

/* The pixels of row `y` whose centres it holds. Adjacent regions neither overlap nor leave a gap. */
cp_rect cp_region_row(const cp_region *region, int y);

/* Whether it holds every pixel of a rectangle that is not empty. */
bool cp_region_holds(const cp_region *region, cp_rect rect);

/* Its edges count as within it. */
bool cp_region_holds_point(const cp_region *region, cp_point point);

#endif
