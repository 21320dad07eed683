/* Which feature maps a training step keeps for its backward pass. It makes the others again. */
#ifndef CD_MODEL_GRAPH_RECOMPUTE_H
#define CD_MODEL_GRAPH_RECOMPUTE_H

#include "model/graph/graph.h"

typedef enum {
    CD_RECOMPUTE_NONE,
    CD_RECOMPUTE_SOME, /* all that takes no convolution or pooling */
    CD_RECOMPUTE_ALL,  /* and convolutions too, but for those at a few cuts through the network */
    CD_RECOMPUTE_LEVELS
} cd_recompute;

static inline bool cd_is_quick(cd_op op)
{
    return op != CD_OP_CONV && op != CD_OP_MAX_POOL;
}

/* `kept` has an entry for each value. */
void cd_choose_kept(const cd_graph *graph, cd_recompute level, bool *kept);

#endif
