/* Looks at a loader's first samples, to find their scale and to warn of what the network cannot learn. */
#ifndef CD_MODEL_TRAIN_INSPECTION_H
#define CD_MODEL_TRAIN_INSPECTION_H

#include "model/runtime/events.h"

/* Gives the median factor by which the pipeline resizes images. It takes batches, so restart the loader
 * afterwards. Warnings name the config as `name`. */
cp_status cd_inspect_samples(cp_loader *loader, const char *name, cd_events *events, double *typical_scale,
                             cp_error *error);

#endif
