#ifndef CP_COCO_RASTER_H
#define CP_COCO_RASTER_H

#include "base/affine.h"
#include "coco/bitmap.h"
#include "coco/shape.h"

/* Draws the part of a mapped shape that falls in `window`, which lies within the mapped image.
 *
 * Without a map the result is pycocotools', bit for bit. Mirroring and whole-pixel shifts then move exactly
 * those pixels. Scaled polygons are rasterised at their new size; scaled runs take the nearest pixel.
 *
 * `words` holds cp_raster_words of the window, and the result lives there. */
cp_bitmap cp_rasterize(cp_shape shape, cp_map map, cp_rect window, uint64_t *words);

/* Twice a bitmap: the parts of a polygon are drawn apart, and then joined. */
static inline size_t cp_raster_words(int width, int height)
{
    return 2 * cp_bitmap_words(width, height);
}

/* The same under any map, for a shape that lies within `extent`. Quarter turns move exactly the pixels of the
 * map without them. Otherwise polygons are drawn from their mapped vertices, and runs take the nearest pixel.
 */
cp_bitmap cp_rasterize_affine(cp_shape shape, cp_rect extent, cp_affine map, cp_rect window, uint64_t *words);
size_t cp_affine_raster_words(cp_affine map, cp_rect extent, cp_rect window);

#endif
