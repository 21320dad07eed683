/* What RetinaNet's outputs mean. Its operations take the logits of each level, and then the deltas of each. A
 * cell's channels have the classes, or the four deltas, of each anchor shape in turn. */
#ifndef CD_MODEL_OPS_RETINA_HEAD_H
#define CD_MODEL_OPS_RETINA_HEAD_H

#include "model/graph/operation.h"
#include "model/ops/anchors.h"

static inline int cd_retina_levels(const cd_call *call)
{
    return call->node->input_count / 2;
}

/* For the test cases: three shapes and ten classes on four levels, with values like a half-trained head's. */
#define CD_TEST_RETINA_LEVELS(channels, mean, spread)                                        \
    {channels, 8, mean, spread}, {channels, 16, mean, spread}, {channels, 32, mean, spread}, \
    {                                                                                        \
        channels, 64, mean, spread                                                           \
    }
#define CD_TEST_RETINA_OUTPUTS CD_TEST_RETINA_LEVELS(30, -1.5F, 1.5F), CD_TEST_RETINA_LEVELS(12, 0, 0.4F)

#endif
