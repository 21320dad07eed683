/* What the network finds in one tile: its detections, and their masks when they are asked for. */
#ifndef CD_MODEL_PREDICT_TILE_DETECTIONS_H
#define CD_MODEL_PREDICT_TILE_DETECTIONS_H

#include "model/config/config.h"
#include "model/runtime/engine.h"

/* It lasts until the engine's next use. */
typedef struct {
    /* The caller sets these. */
    cd_engine *engine;
    const cd_test_settings *test;
    cd_scored_box *found; /* room for the cap, or for all levels' candidates if those are fewer */
    bool boxes_only;      /* the model's masks are untrained, so boxes stand in for them */

    int count; /* best first */
    cp_box window;
} cd_tile_detections;

cp_status cd_detect_in_tile(cd_tile_detections *detections, const cp_batch *window,
                            const cd_normalization *normalization, int cap, cp_error *error);

/* For its mask as one of `image`, onto which the window is mapped. */
cd_mask_request cd_request_mask(const cd_tile_detections *detections, const cd_scored_box *found,
                                cp_map to_image, cp_rect image);

/* Ask for many at once, since a GPU makes them in one launch. A model without masks gives the upright boxes'
 * pixels. */
cp_status cd_decode_masks(const cd_tile_detections *detections, const cd_mask_request *requests, int count,
                          cd_mask_sink sink, cp_error *error);

/* The upright box around it. */
cp_box cd_box_of(const cd_scored_box *found);

#endif
