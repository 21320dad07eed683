/* Decides which dataset a path stands for, and in which format. */
#ifndef CP_FORMATS_SOURCE_H
#define CP_FORMATS_SOURCE_H

#include "coco/dataset_draft.h"

/* The first stage of a draft, from its dataset's `path`. */
cp_status cp_read_source(cp_draft *draft, cp_error *error);

/* The COCO file that `path` stands for; empty if it is of another format. */
cp_status cp_find_coco_file(const char *path, const cp_source_choice *choice, cp_path *file, cp_error *error);

#endif
