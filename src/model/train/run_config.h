/* Which config a run has: the one that it is given, the one that it was saved with, or a recipe that fills in
 * what either leaves out. */
#ifndef CD_MODEL_TRAIN_RUN_CONFIG_H
#define CD_MODEL_TRAIN_RUN_CONFIG_H

#include "model/config/recipe.h"
#include "model/train/resume.h"

/* Start from zeros, and free it whatever happens. */
typedef struct {
    cd_config given; /* as --config has it */
    cd_config effective;
    cp_buffer recipe;      /* the text of `effective`, if a recipe made any of it */
    cJSON *listed_classes; /* the names in the class file; NULL without one */
} cd_run_config;

/* Also sets the config and the classes of `record`. A resumed run refuses another config than its own. */
cp_status cd_run_config_read(cd_run_config *config, const cd_train_options *options,
                             const cd_saved_run *saved, cd_run_record *record, cp_error *error);
void cd_run_config_free(cd_run_config *config);

/* For a new run that was given no pipeline: makes a recipe its effective config. */
cp_status cd_take_recipe(cd_run_config *config, const cp_dataset *dataset, cd_recipe_request request,
                         cd_events *events, cp_error *error);

#endif
