/* Which pixels of a small map one pixel of its enlargement takes, along one axis, as in PyTorch. */
#ifndef CD_MODEL_OPS_UPSAMPLE_H
#define CD_MODEL_OPS_UPSAMPLE_H

#include "base/numbers.h"
#include "model/graph/graph.h"

typedef struct {
    int at[2];
    float weight[2];
} cd_taps;

CP_ANYWHERE cd_taps cd_taps_for(cd_op op, int position, int small, int large)
{
    float source =
        ((float)position + 0.5F) * ((float)small / (float)large) - (op == CD_OP_BILINEAR ? 0.5F : 0);
    source = CP_MAX(source, 0);
    int first = (int)source;
    float rest = op == CD_OP_BILINEAR ? source - (float)first : 0;
    return (cd_taps){{first, CP_MIN(first + 1, small - 1)}, {1 - rest, rest}};
}

#endif
