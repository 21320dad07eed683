/* A run's pipelines: those of its config, or a default that is sized for its dataset. */
#ifndef CD_MODEL_CONFIG_PIPELINES_H
#define CD_MODEL_CONFIG_PIPELINES_H

#include "coco/dataset.h"
#include "model/config/config.h"

enum { CD_PAD_GRAY = 114 };

/* Crops at the images' own scale. It serves a config whose only pipeline is that of stage2, and runs that an
 * older cocodet began without one. */
cp_status cd_plain_pipeline(const cp_dataset *dataset, cp_pipeline **pipeline, cp_error *error);

/* Reads one of a config's lists, in the version of MMDetection that the config names. */
cp_status cd_read_pipeline(const cd_config *config, const cJSON *list, const char *key,
                           cp_pipeline **pipeline, cp_error *error);

/* Copies the config's val_pipeline in MMDetection 3's spelling, so that it can be read without the config. */
cp_status cd_copy_val_pipeline(const cd_config *config, cJSON **list, cp_error *error);

#endif
