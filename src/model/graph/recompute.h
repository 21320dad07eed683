/* Gradient checkpointing: which feature maps a training step keeps for its backward pass. It recomputes the
 * others. */
#ifndef CD_MODEL_GRAPH_RECOMPUTE_H
#define CD_MODEL_GRAPH_RECOMPUTE_H

#include "model/graph/graph.h"

typedef enum {
    CD_RECOMPUTE_NONE,
    CD_RECOMPUTE_SOME, /* the outputs of all but costly operations */
    CD_RECOMPUTE_ALL,  /* those too, but for the ones that cross a few cuts through the network */
    CD_RECOMPUTE_LEVELS
} cd_recompute;

/* `kept` has an entry for each value. */
void cd_choose_kept(const cd_graph *graph, cd_recompute level, bool *kept);

#endif
