/* Writes a standard COCO set in which no image has too many annotations. */
#ifndef CP_OFFLINE_BUILD_H
#define CP_OFFLINE_BUILD_H

#include "offline/build_report.h"
#include "transforms/op.h"

typedef struct {
    const char *folder;
    bool force;
    size_t max_instances;        /* 0 for any number; crowds and pieces count */
    cp_size tile;                /* zeros for any size */
    int max_side;                /* 0 to shrink nothing */
    const cp_pipeline *pipeline; /* to bake, or NULL */
    const char *config_path;     /* its file, which no output may replace */
    int repeat;
    uint64_t seed;
    bool exact, strict;
    int jpeg_quality;
    int threads;
    int shard, shards; /* with `shards`, only this part is made, for cp_merge_shards */
    const cp_progress *progress;
    cp_warn_fn warn;
    void *warn_user;
} cp_build_options;

/* Writes annotations.json, report.json and images/. Free `report->unfit` whether or not it succeeds. */
cp_status cp_build(const cp_dataset *dataset, const cp_build_options *options, cp_build_report *report,
                   cp_error *error);

/* Joins the shards in a folder into the set that one build would have written there. */
cp_status cp_merge_shards(const char *folder, bool force, cp_build_report *report, cp_error *error);

#endif
