/* Writes a dataset, with copies of its images, in another format. */
#ifndef CP_OFFLINE_CONVERT_H
#define CP_OFFLINE_CONVERT_H

#include "formats/export.h"

typedef enum { CP_TO_COCO, CP_TO_YOLO, CP_TO_LABELS, CP_TO_DOTA, CP_TO_CELLPOSE } cp_convert_target;

typedef struct {
    const char *folder;
    cp_convert_target target;
    const cp_dataset *val;  /* optional, for YOLO */
    const char *class_file; /* optional: an input to keep from harm */
    int threads;
    bool force;
    bool strict; /* write nothing if anything would be lost */
    const cp_progress *progress;
} cp_convert_options;

typedef struct {
    size_t images, objects;
    size_t losses[CP_LOSS_KINDS];
    cp_path source; /* what to name to read the result */
} cp_convert_report;

cp_status cp_convert(const cp_dataset *dataset, const cp_convert_options *options, cp_convert_report *report,
                     cp_error *error);

#endif
