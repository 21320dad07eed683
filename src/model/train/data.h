/* A run's training set, its classes, and the pipelines of its stages. */
#ifndef CD_MODEL_TRAIN_DATA_H
#define CD_MODEL_TRAIN_DATA_H

#include "model/runtime/events.h"
#include "model/weights/metadata.h"

enum { CD_STAGES = 2 };

/* Start from zeros, and free it whatever happens. */
typedef struct {
    cp_dataset *dataset;
    int *class_of_label;
    cp_pipeline *pipelines[CD_STAGES];
    int stages;
} cd_training_data;

/* `classes` is a JSON list of names, or NULL for all the categories. The labels follow the list, and other
 * categories are left out with a warning. `seg_maps` is a folder, or NULL. */
cp_status cd_open_training_set(cd_training_data *data, const cd_train_options *options, const cJSON *classes,
                               const char *seg_maps, cd_events *events, cp_error *error);

/* Gives the model a class for each label, and records whether the set has only boxes. */
cp_status cd_take_classes(const cp_dataset *dataset, const cd_config *config, cd_metadata *metadata,
                          cp_error *error);

/* Reads and checks them, and notes what was assumed. */
cp_status cd_open_pipelines(cd_training_data *data, const cd_config *config, cd_events *events,
                            cp_error *error);

/* That of the first pipeline's Normalize or, without one, that which the starting weights learnt with. */
void cd_take_normalization(const cd_training_data *data, const cd_metadata *start, cd_metadata *metadata);

void cd_training_data_free(cd_training_data *data);

#endif
