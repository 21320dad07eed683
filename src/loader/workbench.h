/* All that one thread needs to make any sample of a loader. */
#ifndef CP_LOADER_WORKBENCH_H
#define CP_LOADER_WORKBENCH_H

#include "loader/format.h"
#include "loader/render.h"
#include "loader/rotated_box.h"
#include "loader/semantic.h"

typedef struct {
    cp_renderer renderer;
    cp_semantic_scratch semantic;
    cp_hull_scratch hull;
    cp_disk_cache disk;
    void *block; /* of the last three; NULL if none of them is asked for */
    size_t block_bytes;
} cp_workbench;

size_t cp_workbench_bytes(const cp_batch_format *format);

/* Start from zeros, and free it whether or not this succeeds. */
cp_status cp_workbench_init(cp_workbench *bench, const cp_batch_format *format, cp_error *error);
void cp_workbench_free(cp_workbench *bench);

#endif
