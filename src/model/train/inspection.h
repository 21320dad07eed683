/* Looks at a loader's first samples, to find their scale and to warn of what the network cannot learn. */
#ifndef CD_MODEL_TRAIN_INSPECTION_H
#define CD_MODEL_TRAIN_INSPECTION_H

#include "model/runtime/events.h"

typedef struct {
    double typical_scale;  /* the median factor by which the pipeline resizes images */
    size_t most_instances; /* of a sample */
} cd_inspection;

/* It takes batches, so restart the loader afterwards. Warnings name the config as `name`. */
cp_status cd_inspect_samples(cp_loader *loader, const char *name, cd_events *events, cd_inspection *found,
                             cp_error *error);

#endif
