/* What DOTA's server takes for its Task 1: a file for each class, with a line for each detection. */
#ifndef CD_MODEL_OUTPUTS_DOTA_TASK1_H
#define CD_MODEL_OUTPUTS_DOTA_TASK1_H

#include "base/files.h"
#include "base/name_table.h"
#include "model/weights/metadata.h"

/* Lines wait in memory, so that no more than one file is open however many classes there are. Start from
 * zeros, and free it whatever happens. */
typedef struct {
    cp_name_table names; /* of the files, by label */
    cp_buffer *waiting;  /* for each */
    size_t waiting_bytes;
} cd_task1_files;

#define CD_TASK1_BYTES (2 * CP_MIB)

cp_status cd_task1_open(cd_task1_files *files, const cd_metadata *metadata, cp_error *error);
void cd_task1_free(cd_task1_files *files);

/* These two append to the files in place, so `folder` must be a staging folder. */
cp_status cd_task1_add(cd_task1_files *files, const char *folder, const char *image_name,
                       const cd_detection *detection, cp_error *error);

/* Writes what still waits. A class without detections gets an empty file. */
cp_status cd_task1_finish(cd_task1_files *files, const char *folder, cp_error *error);

#endif
