#ifndef CP_LOADER_MEMORY_PLAN_H
#define CP_LOADER_MEMORY_PLAN_H

#include "loader/batch.h"

/* Fills in the format's worst case. It goes through every image, and does not depend on the batch size. */
cp_status cp_find_worst_case(cp_batch_format *format, cp_error *error);

/* Fits the cache, the prefetch depth and the threads to the format's budget. */
cp_status cp_plan_memory(const cp_batch_format *format, cp_memory_plan *plan, cp_error *error);

#endif
