/* The head of a region proposal network, whose filters all levels share. */
#ifndef CD_MODEL_PARTS_RPN_H
#define CD_MODEL_PARTS_RPN_H

#include "model/ops/rois/rpn.h"
#include "model/parts/layers.h"

/* `outputs` gets the levels' logits, and then their deltas. */
void cd_rpn_head(const cd_builder *b, const cd_rpn_coder *coder, int channels, const int *levels, int count,
                 int *outputs);

#endif
