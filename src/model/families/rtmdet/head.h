/* The layers of RTMDetInsSepBNHead. */
#ifndef CD_MODEL_FAMILIES_RTMDET_HEAD_H
#define CD_MODEL_FAMILIES_RTMDET_HEAD_H

#include "model/families/families.h"
#include "model/graph/builder.h"
#include "model/ops/rtmdet/head.h"

#define CD_CLASSIFIER_PATH "bbox_head.rtm_cls."
#define CD_FINE_HEAD_PATH "bbox_head.fine_mask_head."

/* `outputs` are in the order of cd_head. `details` is the backbone's map at stride 4 for fine masks, or else
 * CD_NONE. It also lists the graph's levels. */
void cd_rtmdet_head(const cd_builder *b, const int levels[CD_LEVELS], const cd_model_options *options,
                    int details, int outputs[CD_HEAD_TENSORS]);

#endif
