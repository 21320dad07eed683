/* Faults that a mask's text does not show, only its pixels. */
#ifndef CP_COCO_MASK_FAULTS_H
#define CP_COCO_MASK_FAULTS_H

#include "coco/shape.h"

/* Whether the mask has any pixel within `window`. False if memory runs out. */
bool cp_shape_covers_a_pixel(cp_shape shape, cp_rect window, bool *covers);

/* Whether the shape is an RLE whose counts run along the rows, as from NumPy's flatten(): only when read so
 * does it fit `box`. `bounds` are those of cp_shape_bounds. */
bool cp_runs_follow_rows(cp_shape shape, cp_box box, cp_box bounds);

/* Appends the code of such an RLE with its counts down the columns. */
void cp_runs_turn_to_columns(cp_buffer *out, cp_shape shape);

#endif
