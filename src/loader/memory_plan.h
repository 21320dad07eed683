#ifndef CP_LOADER_MEMORY_PLAN_H
#define CP_LOADER_MEMORY_PLAN_H

#include "loader/batch.h"

/* Fills in the format's worst case, and fits the cache, the prefetch depth and the threads to its budget. */
cp_status cp_plan_memory(cp_batch_format *format, cp_memory_plan *plan, cp_error *error);

#endif
