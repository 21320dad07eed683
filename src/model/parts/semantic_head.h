/* HTC's FusedSemanticHead, which sums a pyramid's levels at the size of the second. */
#ifndef CD_MODEL_PARTS_SEMANTIC_HEAD_H
#define CD_MODEL_PARTS_SEMANTIC_HEAD_H

#include "model/parts/layers.h"

typedef struct {
    int hidden;    /* what the logits are made from */
    int embedding; /* what RoIs take their semantic features from */
} cd_semantic_maps;

cd_semantic_maps cd_semantic_head(const cd_builder *b, const int *levels, int count);

/* Only training needs these. */
int cd_semantic_logits(const cd_builder *b, cd_semantic_maps maps, int classes);

#endif
