/* Feeds a model's semantic head from the loader's maps. */
#ifndef CD_MODEL_TRAIN_SEMANTIC_MAPS_H
#define CD_MODEL_TRAIN_SEMANTIC_MAPS_H

#include "model/train/data.h"

/* Makes the pipelines load maps if the graph has such a head, and none otherwise. It reads every file of the
 * dataset's maps, and refuses a value that is no class of the head. */
cp_status cd_connect_semantic_maps(cd_training_data *data, const cd_graph *graph, const char *config_name,
                                   const char *model_name, int threads, cd_events *events, cp_error *error);

#endif
