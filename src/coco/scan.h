/* Reads a COCO file record by record, in whatever order its sections come. */
#ifndef CP_COCO_SCAN_H
#define CP_COCO_SCAN_H

#include "base/threads.h"
#include "coco/record.h"

typedef enum { CP_IMAGES, CP_ANNOTATIONS, CP_CATEGORIES } cp_section;

typedef struct cp_scan {
    /* `offset` is where the record starts in the file. */
    cp_status (*record)(void *context, cp_section section, const cp_record *record, uint64_t offset,
                        cp_error *error);

    /* Any other top-level member; may be NULL. */
    void (*other)(void *context, cp_span key, cp_span value);

    void *context;
    const cp_progress *progress;
    bool results; /* expect a bare list of detections, and deliver them as CP_ANNOTATIONS */
} cp_scan;

cp_status cp_scan_file(const char *path, const cp_scan *scan, cp_error *error);

#endif
