#ifndef CP_COCO_PROTECT_H
#define CP_COCO_PROTECT_H

#include "coco/dataset.h"

/* cp_protect_input for every file of a dataset: its annotations, its images, even those that are skipped,
 * and its semantic maps. */
cp_status cp_protect_dataset(const char *output, const cp_dataset *dataset, cp_error *error);

#endif
