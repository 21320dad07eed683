#ifndef CP_OFFLINE_SPLIT_H
#define CP_OFFLINE_SPLIT_H

#include "coco/dataset.h"

typedef struct {
    const char *folder;
    bool force;
    double val_share; /* of the source images */
    uint64_t seed;
} cp_split_options;

typedef struct {
    size_t sources, images, annotations;
} cp_split_part;

/* Writes train.json and val.json, keeping the tiles of a source image together, and links `images` to the
 * dataset's folder if that is known. `parts` gets train, then val. */
cp_status cp_split(const cp_dataset *dataset, const cp_split_options *options, cp_split_part parts[2],
                   cp_error *error);

#endif
