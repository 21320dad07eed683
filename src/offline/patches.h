/* A few small rectangles that hold all the pixels of a large mask. A long thin object fills little of its
 * box. With patches, a question about a tile draws only those that the tile's edge cuts. */
#ifndef CP_OFFLINE_PATCHES_H
#define CP_OFFLINE_PATCHES_H

#include "transforms/sample.h"

enum { CP_PATCH_BANDS = 16, CP_MOST_PATCHES = 2 * CP_PATCH_BANDS };

/* Each of its four sides touches the mask. */
typedef struct {
    cp_rect rect;
    int64_t area; /* of the mask within it */
} cp_patch;

typedef struct {
    const cp_instance *instance;
    const cp_patch *patches;
    size_t count;
} cp_patched_mask;

/* Measures a shaped instance, and writes up to CP_MOST_PATCHES patches, which do not overlap. With less
 * `room` than that it writes one. */
cp_patched_mask cp_find_patches(cp_sample *sample, cp_instance *instance, cp_patch *patches, size_t room);

bool cp_patches_show(cp_sample *sample, const cp_patched_mask *mask, cp_rect tile);

/* The area and the extent of what the tile shows, without the centre. */
cp_mask_measure cp_patches_measure(cp_sample *sample, const cp_patched_mask *mask, cp_rect tile);

#endif
