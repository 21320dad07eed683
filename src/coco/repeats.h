/* Annotations that repeat another of their image, as after an import that ran twice. */
#ifndef CP_COCO_REPEATS_H
#define CP_COCO_REPEATS_H

#include "coco/shape.h"

typedef struct {
    uint32_t index; /* the caller's, in the file's order */
    uint32_t label;
    bool crowd;
    cp_shape shape;
    double box[4]; /* counts only where there is no shape */

    uint32_t first; /* the result: the lowest index among its equals */
    size_t shape_bytes;
} cp_repeat;

/* For the annotations of one image, which it reorders. */
void cp_find_repeats(cp_repeat *items, size_t count);

#endif
