/* Which images of a dataset show the same photo, and so must stay on one side of a split. */
#ifndef CP_OFFLINE_SPLIT_SOURCES_H
#define CP_OFFLINE_SPLIT_SOURCES_H

#include "coco/dataset.h"

typedef struct {
    size_t count;
    size_t copies;  /* sources that were joined to another, being the same file or named as its copy */
    bool all_equal; /* every file has the same bytes, as placeholders do, so their content was passed over */
} cp_sources;

/* Fills `source_of` for each usable image. Sources are numbered as they first appear. */
cp_status cp_find_sources(const cp_dataset *dataset, const cp_progress *progress, uint32_t *source_of,
                          cp_sources *sources, cp_error *error);

#endif
