#ifndef CP_COCO_REPAIR_H
#define CP_COCO_REPAIR_H

#include "coco/rle.h"
#include "coco/writer.h"

/* Writes what is usable of the dataset, as it was read, as a standard COCO file. File names are relative to
 * its folder of images, unless `file_names` has one for each usable image. */
cp_status cp_write_repaired(const cp_dataset *dataset, const char *path, const cp_name_table *file_names,
                            const cp_progress *progress, cp_error *error);

/* The members of one such record, but for its ids, `iscrowd`, and an image's name and size. `rle` is room to
 * work in. */
cp_status cp_put_repaired_image(cp_record_source *source, const cp_image *image, cp_buffer *out,
                                cp_error *error);
cp_status cp_put_repaired_annotation(cp_record_source *source, const cp_annotation *annotation, cp_rle *rle,
                                     cp_buffer *out, cp_error *error);

#endif
