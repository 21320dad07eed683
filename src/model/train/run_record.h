/* What defines a run besides its weights and position: its options, its config and its labels. The resume
 * file holds this, so that a run goes on as it began, and ranks compare it, so that they make one run. */
#ifndef CD_MODEL_TRAIN_RUN_RECORD_H
#define CD_MODEL_TRAIN_RUN_RECORD_H

#include "base/json_tree.h"
#include "cocodet.h"
#include "model/runtime/ranks.h"
#include "model/train/label_hash.h"

typedef struct {
    cd_train_options options; /* as they were asked for, before any default is filled in */
    const cJSON *config;      /* as it was given; NULL for none */
    const cJSON *classes;     /* those of options.class_file; NULL for none */
    const char *seg_maps;     /* the folder that the config names, if the model has a use for it; else NULL */
    cd_label_hash labels, val_labels;
} cd_run_record;

/* Appends it as JSON. Paths become absolute. */
void cd_put_run_record(cp_buffer *out, const cd_run_record *record);

/* The record points into `tree`. Faults are reported under `path`, here and below. */
cp_status cd_read_run_record(const cJSON *tree, const char *path, cd_run_record *record, cp_error *error);

/* Gives the options that are left out their saved values, and refuses those that would change the run. */
cp_status cd_inherit_options(cd_train_options *options, const cd_run_record *saved, const char *path,
                             cp_error *error);

cp_status cd_require_same_labels(const cd_run_record *own, const cd_run_record *saved, const char *path,
                                 cp_error *error);

/* Every rank must call it, and all get the same answer. */
cp_status cd_require_one_run(const cd_run_record *own, const cd_ranks *world, cp_error *error);

#endif
