/* Decides which dataset a path stands for, and in which format. */
#ifndef CP_FORMATS_SOURCE_H
#define CP_FORMATS_SOURCE_H

#include "coco/dataset_draft.h"

/* The first stage of a draft, from its dataset's `path`. */
cp_status cp_read_source(cp_draft *draft, cp_error *error);

#endif
