/* Opens a dataset, with its notes and warnings as events. */
#ifndef CD_MODEL_CONFIG_DATASET_H
#define CD_MODEL_CONFIG_DATASET_H

#include "model/runtime/events.h"

/* Fills in the request's checking and reporting. `truth` may be NULL; otherwise it is read in the same pass
 * over the file. Close the dataset and free the truth whatever happens. */
cp_status cd_open_dataset(cd_events *events, const char *path, cp_dataset_request request, bool strict,
                          cp_dataset **dataset, cp_truth *truth, cp_error *error);

#endif
