/* The rectangle of least area around what shows of an instance. */
#ifndef CP_LOADER_ROTATED_BOX_H
#define CP_LOADER_ROTATED_BOX_H

#include "coco/shape_hull.h"
#include "transforms/sample.h"

/* The most points that an instance can have, in samples up to this height. */
size_t cp_most_hull_points(const cp_dataset *dataset, int height, bool keep_angles);
void cp_hull_carve(cp_hull_scratch *scratch, cp_carver *carver, size_t points);

/* For `keep_angles`. A pipeline that loads no masks keeps an instance while its upright box shows, and a
 * corner of that can show where nothing of a slanting instance does. This counts such instances as unseen. */
void cp_drop_unseen_shapes(const cp_hull_scratch *scratch, cp_sample *sample);

/* cx, cy, w, h and the angle, as cp_batch has them. `keep_angles` is the loader's option. */
void cp_rotated_box(const cp_hull_scratch *scratch, cp_sample *sample, cp_instance *instance,
                    bool keep_angles, float box[5]);

#endif
