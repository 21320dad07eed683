/* The keys of a config that choose the data and its sampling. docs/configs.md describes them. */
#ifndef CP_LOADER_DATA_CONFIG_H
#define CP_LOADER_DATA_CONFIG_H

#include "base/files.h"
#include "base/json_tree.h"

/* Zeros and empty paths stand for what is absent. */
typedef struct {
    const cJSON *classes; /* a list of names, within the tree */
    cp_path class_file, seg_maps;
    int seg_classes;
    bool filter_empty_gt, group_by_aspect_ratio;
    int min_size, repeat;
    double oversample_thr;
    cp_sample_by sample_by;
} cp_data_config;

/* `tree` was read from the file `path`, which its own paths are relative to. Other keys are passed over. */
cp_status cp_data_config_read(const cJSON *tree, const char *path, cp_data_config *config, cp_error *error);

/* Sets the options of sampling. */
void cp_data_config_apply(const cp_data_config *config, cp_loader_options *options);

#endif
