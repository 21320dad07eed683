/* Writes a standard COCO set in which no image has too many annotations. */
#ifndef CP_OFFLINE_BUILD_H
#define CP_OFFLINE_BUILD_H

#include "offline/build_report.h"
#include "transforms/pipeline.h"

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
    size_t memory_budget; /* for the whole process; 0 for what is free */
    int shard, shards;    /* with `shards`, only this part is made, for cp_merge_shards */
    const cp_progress *progress;
    cp_warn_fn warn;
    void *warn_user;
} cp_build_options;

typedef struct {
    size_t planned_bytes, process_bytes, worker_bytes; /* planned = process + worker */
    int threads;
    size_t encoder_room, most_open_tiles; /* of each thread */
    size_t first_scene, scene_count;
    cp_worst_case worst;
} cp_build_plan;

/* To fit the memory it gives up threads, and then writes fewer tiles in a pass. Neither changes the set. */
cp_status cp_plan_build(const cp_dataset *dataset, const cp_build_options *options, cp_build_plan *plan,
                        cp_error *error);

/* Writes annotations.json, report.json and images/. Free `report->unfit` whether or not it succeeds. */
cp_status cp_build(const cp_dataset *dataset, const cp_build_options *options, const cp_build_plan *plan,
                   cp_build_report *report, cp_error *error);

/* Joins the shards in a folder into the set that one build would have written there. */
cp_status cp_merge_shards(const char *folder, bool force, const cp_progress *progress,
                          cp_build_report *report, cp_error *error);

#endif
