/* Chooses overlapping tiles such that none shows too many objects, and each object is whole in one. */
#ifndef CP_OFFLINE_TILING_H
#define CP_OFFLINE_TILING_H

#include "base/rect.h"
#include "base/threads.h"

typedef enum { CP_FITS, CP_UNFIT_TOO_LARGE, CP_UNFIT_TOO_CROWDED } cp_fit;

typedef struct {
    cp_rect pixels; /* around what shows of it */
    cp_rect whole;  /* what a tile must hold for it to be whole; holds `pixels` */
    bool crowd;     /* it counts, but need not be whole */
    cp_fit fit;     /* a result: why no tile can hold it whole */
} cp_tile_item;

typedef struct {
    cp_tile_item *items;
    size_t item_count;
    cp_rect canvas;
    size_t max_items;
    int max_width, max_height;

    /* Whether an item shows in a tile that cuts through its `pixels`. */
    bool (*shows)(void *context, size_t item, cp_rect tile);
    void *context;
    const cp_progress *progress; /* may be NULL */

    /* Results. Free `tiles` when done. */
    cp_rect *tiles;
    size_t tile_count, tile_capacity;
    int64_t uncovered_pixels; /* so crowded that not even a small tile may show them */
} cp_tiling;

/* The memory that a run takes, besides its tiles. */
size_t cp_tiling_bytes(size_t item_count);

cp_status cp_tiling_run(cp_tiling *tiling, cp_error *error);

bool cp_tile_shows(const cp_tiling *tiling, size_t item, cp_rect tile);

#endif
