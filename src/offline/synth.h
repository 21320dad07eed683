#ifndef CP_OFFLINE_SYNTH_H
#define CP_OFFLINE_SYNTH_H

#include "base/threads.h"

typedef struct {
    const char *folder;
    bool force;
    int train_images, val_images, instances, width, height;
    uint64_t seed;
    int threads;
    const cp_progress *progress;
} cp_synth_options;

/* Writes train.json, val.json and images/: JPEGs of coloured shapes in five classes, labelled as polygons. */
cp_status cp_synth(const cp_synth_options *options, cp_error *error);

#endif
