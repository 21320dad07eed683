/* The geometry of a rotated box that two tiles each show a part of. */
#ifndef CD_MODEL_PREDICT_ROTATED_PIECES_H
#define CD_MODEL_PREDICT_ROTATED_PIECES_H

#include "base/axis_map.h"

/* The IoU of the parts of two boxes that lie in `window`. */
double cd_rotated_iou_within(const float a[5], const float b[5], cp_box window);

/* Makes `whole` the box that covers the piece too. All are in le90. */
void cd_join_rotated_piece(float whole[5], const float piece[5]);

#endif
