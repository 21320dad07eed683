/* What the network makes of one window: its detections, and their masks when they are asked for. */
#ifndef CD_MODEL_SIGHTING_H
#define CD_MODEL_SIGHTING_H

#include "model/config.h"
#include "model/engine.h"

/* It lasts until the engine's next use. */
typedef struct {
    /* The caller sets these. */
    cd_engine *engine;
    const cd_test_settings *test;
    cd_found *found; /* room for the cap, or for all levels' candidates if those are fewer */

    int count; /* best first */
    cd_head head;
    cp_box window;
} cd_sighting;

cp_status cd_look_at(cd_sighting *sighting, const cp_batch *window, const cd_normalization *normalization,
                     int cap, cp_error *error);

/* As a mask of `image`, onto which the window is mapped. */
cp_status cd_trace_mask(const cd_sighting *sighting, const cd_found *found, cp_map to_image, cp_rect image,
                        cp_rle *mask, cp_error *error);

static inline cp_box cd_found_box(const cd_found *found)
{
    return (cp_box){found->box[0], found->box[1], found->box[2], found->box[3]};
}

#endif
