#ifndef CP_LOADER_FORMAT_H
#define CP_LOADER_FORMAT_H

#include "loader/epoch.h"

/* What all batches of a loader share. */
typedef struct {
    cp_sampler sampler;
    cp_loader_options options; /* with the defaults filled in */
    cp_epoch_list list;
    cp_pixel_type pixel_type;

    /* cp_find_worst_case sets these. */
    cp_worst_case worst;
    size_t seg_map_pixels, hull_points; /* the most of one map file, and of one instance */
    size_t full_cache_bytes;            /* what a cache of every image would take */
    int widest_cached;                  /* of the images that a cache takes */
} cp_batch_format;

#endif
