/* Opens a dataset, with its notes and warnings as events. */
#ifndef CD_MODEL_CONFIG_DATASET_H
#define CD_MODEL_CONFIG_DATASET_H

#include "model/runtime/events.h"

/* It fills in the request's checking and reporting. Close the dataset whatever happens. */
cp_status cd_open_dataset(cd_events *events, const char *path, cp_dataset_request request, bool strict,
                          cp_dataset **dataset, cp_error *error);

#endif
