/* One detection's mask, for a batch of one: the logits that its prior's kernel gives on the mask features,
 * and then the runs in which their bilinear upsampling is over the threshold. */
#ifndef CD_MODEL_OPS_RTMDET_MASK_H
#define CD_MODEL_OPS_RTMDET_MASK_H

#include "model/ops/mask_runs.h"
#include "model/ops/rtmdet/head.h"

#endif
