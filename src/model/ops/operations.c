#include "model/ops/operations.h"

#define ADDRESS_OF(name) &cd_##name##_op,

const cd_operation *const cd_operations[] = {CD_EACH_OPERATION(ADDRESS_OF) NULL};
