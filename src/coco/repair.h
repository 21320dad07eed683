#ifndef CP_COCO_REPAIR_H
#define CP_COCO_REPAIR_H

#include "coco/dataset.h"

/* Writes what is usable of the dataset, as it was read, as a standard COCO file. File names are relative to
 * its folder of images, unless `file_names` has one for each usable image. */
cp_status cp_write_repaired(const cp_dataset *dataset, const char *path, const cp_name_table *file_names,
                            const cp_progress *progress, cp_error *error);

#endif
