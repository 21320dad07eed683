/* The masks that were drawn to be measured, kept so that the batch need not draw them again. A mask that does
 * not fit is simply not kept. */
#ifndef CP_TRANSFORMS_KEPT_MASKS_H
#define CP_TRANSFORMS_KEPT_MASKS_H

#include "coco/bitmap.h"

/* One plan's room for them. */
typedef struct {
    uint64_t *words;
    size_t used, capacity;
} cp_mask_store;

/* The rows of a mask's extent, and how the mask has been mirrored since. */
typedef struct {
    const uint64_t *words; /* NULL if it is not kept */
    bool mirrored_x, mirrored_y;
} cp_kept_mask;

/* A capacity for samples of up to this size: four times their pixels, and room for the padding of rows. */
size_t cp_mask_store_words(int width, int height, size_t instances);

/* `store` may be NULL. `extent` lies within the bitmap. */
cp_kept_mask cp_keep_mask(cp_mask_store *store, const cp_bitmap *bitmap, cp_rect extent);

/* A copy in the caller's words, at the extent that the mask has moved to. */
cp_bitmap cp_restore_mask(cp_kept_mask kept, cp_rect extent, uint64_t *words);

#endif
