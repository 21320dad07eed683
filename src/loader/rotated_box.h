/* The rectangle of least area around what shows of an instance. */
#ifndef CP_LOADER_ROTATED_BOX_H
#define CP_LOADER_ROTATED_BOX_H

#include "transforms/sample.h"

/* One thread's room to work in. */
typedef struct {
    cp_keyed *points;
    cp_point *hull;
} cp_hull_scratch;

/* The most points that an instance can have, in samples up to this height. */
size_t cp_most_hull_points(const cp_dataset *dataset, int height);
void cp_hull_carve(cp_hull_scratch *scratch, cp_carver *carver, size_t points);

/* cx, cy, w, h and the angle, as cp_batch has them. */
void cp_rotated_box(const cp_hull_scratch *scratch, cp_sample *sample, cp_instance *instance, float box[5]);

#endif
