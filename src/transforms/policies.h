/* What MMDetection's AutoAugment and RandAugment run when they are given nothing. */
#ifndef CP_TRANSFORMS_POLICIES_H
#define CP_TRANSFORMS_POLICIES_H

#include "base/json_tree.h"

/* Each returns a list of branches for the caller to delete, or NULL if memory runs out. */
cJSON *cp_auto_augment_policies(void);
cJSON *cp_rand_augment_space(void);

#endif
