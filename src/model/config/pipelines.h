/* A run's pipelines: those of its config, or defaults that are sized for its dataset. */
#ifndef CD_MODEL_CONFIG_PIPELINES_H
#define CD_MODEL_CONFIG_PIPELINES_H

#include "coco/dataset.h"
#include "model/config/config.h"

/* Crops at the images' own scale, for a config whose only pipeline is that of stage2, and for runs
 * that an older cocodet began without one. */
cp_status cd_plain_pipeline(const cp_dataset *dataset, cp_pipeline **pipeline, cp_error *error);

/* Reads one of a config's lists, in the version of MMDetection that the config names. */
cp_status cd_read_pipeline(const cd_config *config, const cJSON *list, const char *key,
                           cp_pipeline **pipeline, cp_error *error);

/* Appends its val_pipeline in 3.x's spelling, which needs no config to be read. */
cp_status cd_put_val_pipeline(const cd_config *config, cp_buffer *out, cp_error *error);

#endif
