/* A run's validation set, and the predictor that scores the weights on it. */
#ifndef CD_MODEL_TRAIN_VALIDATION_H
#define CD_MODEL_TRAIN_VALIDATION_H

#include "model/predict/predictor.h"

/* Start from zeros, and free it whatever happens. Without a validation set it stays zeros. */
typedef struct {
    cp_dataset *dataset;
    cp_truth truth;
    cd_predictor predictor;
} cd_validation;

cp_status cd_open_validation_set(cd_validation *validation, const cd_train_options *options,
                                 cd_events *events, cp_error *error);

/* Call it once the metadata is complete. Faults of its settings are reported under `name`. */
cp_status cd_open_validator(cd_validation *validation, const cd_train_options *options,
                            const cd_metadata *metadata, const cd_graph *graph, const char *name,
                            const cd_ranks *world, cd_events *events, cp_error *error);

/* Every rank must call it. */
cp_status cd_validate(cd_validation *validation, cd_engine *engine, cd_scores *scores, cp_error *error);
void cd_validation_free(cd_validation *validation);

#endif
