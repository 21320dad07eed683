/* COCO's run-length masks: lengths down the columns, zeros first, and their compressed text. */
#ifndef CP_COCO_RLE_H
#define CP_COCO_RLE_H

#include "base/buffer.h"
#include "coco/bitmap.h"

/* Start from zeros, and free `lengths` when done. A failed allocation sticks. */
typedef struct {
    uint32_t *lengths;
    size_t count, capacity;
    int64_t covered; /* by the runs added so far */
    bool failed;
} cp_rle;

void cp_rle_add(cp_rle *rle, uint32_t length);

/* Building from runs of set pixels, in ascending order, counted down the columns. */
void cp_rle_begin(cp_rle *rle);
void cp_rle_add_run(cp_rle *rle, int64_t start, int length);
void cp_rle_end(cp_rle *rle, int64_t pixels);

/* False if the text is not an RLE. */
bool cp_rle_from_text(cp_rle *rle, const char *text, size_t length);

/* The bitmap as a mask of `canvas`, which holds it. */
void cp_rle_from_bitmap(cp_rle *rle, const cp_bitmap *bitmap, cp_rect canvas);

/* Masks of one `image`, whose corner is the origin. The result is none of the operands. */
void cp_rle_clip(cp_rle *clipped, const cp_rle *rle, cp_rect image, cp_rect within);
void cp_rle_unite(cp_rle *united, const cp_rle *a, const cp_rle *b, cp_rect image);
int64_t cp_rle_area(const cp_rle *rle);

/* Writes the member "segmentation": {"size": ..., "counts": "..."}. */
void cp_put_rle(cp_buffer *out, const cp_rle *rle, int width, int height);

#endif
