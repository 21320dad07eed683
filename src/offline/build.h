/* Writes a standard COCO set in which no image has too many annotations. */
#ifndef CP_OFFLINE_BUILD_H
#define CP_OFFLINE_BUILD_H

#include "transforms/op.h"

typedef struct {
    const char *folder;
    bool force;
    size_t max_instances;        /* 0 for any number; crowds and pieces count */
    cp_size tile;                /* zeros for any size */
    int max_side;                /* 0 to shrink nothing */
    const cp_pipeline *pipeline; /* to bake, or NULL */
    int repeat;
    uint64_t seed;
    bool exact, strict;
    int jpeg_quality;
    int threads;
    const cp_progress *progress;
    cp_warn_fn warn;
    void *warn_user;
} cp_build_options;

typedef struct {
    size_t source_images, images, copied_images, skipped_images;
    size_t instances, whole_instances; /* of the sources, and how many of them are whole somewhere */
    size_t annotations, most_annotations;
    int64_t source_pixels, pixels, uncovered_pixels;
    cp_counts baked;
    cp_buffer unfit; /* the other instances, as the items of a JSON list */
} cp_build_report;

/* Writes annotations.json, report.json and images/. Free `report->unfit` whether or not it succeeds. */
cp_status cp_build(const cp_dataset *dataset, const cp_build_options *options, cp_build_report *report,
                   cp_error *error);

/* The report's members, without braces. */
void cp_put_build_report(cp_buffer *out, const cp_build_report *report);

#endif
