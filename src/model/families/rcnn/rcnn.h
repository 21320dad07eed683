/* The two-stage detectors, which are one design with different parts. */
#ifndef CD_MODEL_FAMILIES_RCNN_RCNN_H
#define CD_MODEL_FAMILIES_RCNN_RCNN_H

#include "model/families/families.h"

extern const cd_family cd_mask_rcnn, cd_cascade_mask_rcnn, cd_htc, cd_oriented_rcnn;

#endif
