/* From RTMDet's scores and boxes to detections, for a batch of one: each level's best candidates over the
 * threshold, clipped to the image, and then NMS within each class. The list has the best first. */
#ifndef CD_MODEL_OPS_RTMDET_DETECT_H
#define CD_MODEL_OPS_RTMDET_DETECT_H

#include "model/ops/loss_math.h"
#include "model/ops/nms.h"
#include "model/ops/rtmdet/head.h"

#endif
