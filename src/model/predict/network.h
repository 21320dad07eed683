/* From a model's name to its graph, for training and prediction alike. */
#ifndef CD_MODEL_PREDICT_NETWORK_H
#define CD_MODEL_PREDICT_NETWORK_H

#include "model/weights/metadata.h"

#define CD_DEFAULT_MODEL "rtmdet-ins-tiny"

/* The model that `name` names or, if that is NULL, the one that some weights hold, or else the default. */
cp_status cd_choose_model(const char *name, const cd_model *held, const cd_model **model, cp_error *error);

/* The graph starts as zeros. Free it whatever happens. */
cp_status cd_build_network(const cd_metadata *metadata, cd_graph *graph, cp_error *error);

#endif
