/* Moving a mask onto an image of another size. */
#ifndef CP_COCO_REFIT_H
#define CP_COCO_REFIT_H

#include "coco/bitmap.h"
#include "coco/shape.h"

/* Appends the code of the shape as `map`, which only scales, puts it on `canvas`. */
void cp_shape_refit(cp_buffer *out, cp_shape shape, cp_map map, cp_rect canvas);

/* The shape's pixels within `window`, which lies within its image. False if memory runs out. */
bool cp_shape_measure(cp_shape shape, cp_rect window, cp_mask_measure *measure);

/* Whether the shape is an RLE that was made for another size. */
bool cp_shape_misfits(cp_shape shape, int width, int height);

#endif
