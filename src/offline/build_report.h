#ifndef CP_OFFLINE_BUILD_REPORT_H
#define CP_OFFLINE_BUILD_REPORT_H

#include "loader/counts.h"

typedef struct {
    size_t source_images, images, copied_images, skipped_images;
    size_t instances, whole_instances; /* of the sources, and how many of them are whole somewhere */
    size_t annotations, most_annotations;
    int64_t source_pixels, pixels, uncovered_pixels;
    cp_counts baked;
    cp_buffer unfit; /* the other instances, as the items of a JSON list */
} cp_build_report;

/* All but `source_images` and `unfit`. */
void cp_add_build_report(cp_build_report *total, const cp_build_report *more);

/* The unfit instances of which no tile has even a piece. */
size_t cp_count_omitted(const cp_build_report *report);

/* The report's members, without braces. */
void cp_put_build_report(cp_buffer *out, const cp_build_report *report);

/* All of those but `unfit`. */
cp_build_report cp_build_report_from_tree(const cJSON *tree);

/* As report.json. */
cp_status cp_write_build_report(const char *folder, const cp_build_report *report, cp_error *error);

#endif
