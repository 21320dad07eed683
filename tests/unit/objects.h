/* A picture in which each object has its own red and a full green, so pixels show where masks belong. */
#ifndef TESTS_OBJECTS_H
#define TESTS_OBJECTS_H

#include "support.h"

#include "base/rect.h"

enum { WIDTH = 192, HEIGHT = 128, COLUMNS = 6, OBJECTS = 24, CELL = 32, RARE = 2 };

cp_rect object_box(int i);
bool object_covers(int i, int x, int y);
int red_of(int i);

/* Half of the objects are polygons, and half RLE. Each has a keypoint in its corner, six pixels from its
 * edges. */
cp_path make_set(void **state);

#endif
