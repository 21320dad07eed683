/* The fields of cp_counts, by name. */
#ifndef CP_LOADER_COUNTS_H
#define CP_LOADER_COUNTS_H

#include "base/json_tree.h"
#include "base/json_write.h"

void cp_counts_add(cp_counts *total, const cp_counts *more);
void cp_put_counts(cp_buffer *out, const char *key, const cp_counts *counts);

/* A field that is absent or not a count reads as zero. */
cp_counts cp_counts_from_tree(const cJSON *object);

/* "120 delivered, 7 ignored": what became of the instances. */
void cp_counts_describe(cp_buffer *out, const cp_counts *counts);

#endif
