/* Pictures of how a run is doing: a part of an image with its labels, and with what the model finds there. */
#ifndef CD_MODEL_GLIMPSE_H
#define CD_MODEL_GLIMPSE_H

#include "model/sighting.h"
#include "model/viewer.h"

enum { CD_GLIMPSE_CANDIDATES = 1000 };
#define CD_GLIMPSE_SCORE 0.3

/* Start from zeros, and free it whatever happens. */
typedef struct {
    const cd_card *card;
    cd_viewer viewer;
    cd_shape shape;
    size_t bytes; /* all that it takes besides the engine */

    cp_picture labels, predictions;
    int labelled, predicted; /* objects in them */
    cd_found *found;
    uint64_t *words;
    cp_rle rle;
    cp_buffer code;
} cd_glimpse;

/* No larger than a training sample, so that it needs no more of the engine. */
cp_status cd_glimpse_open(cd_glimpse *glimpse, const cp_dataset *dataset, const cd_card *card,
                          cp_error *error);
void cd_glimpse_free(cd_glimpse *glimpse);

/* The image has annotations. The pictures last until the next call. */
cp_status cd_glimpse_take(cd_glimpse *glimpse, cd_engine *engine, const cp_image *image, cp_error *error);

#endif
