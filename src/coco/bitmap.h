/* A mask inside its own box, one bit a pixel. */
#ifndef CP_COCO_BITMAP_H
#define CP_COCO_BITMAP_H

#include "base/rect.h"

/* Bit 0 of a row's first word is column rect.x1. Bits past the rectangle are clear. */
typedef struct {
    uint64_t *words;
    cp_rect rect;
    size_t row_words;
} cp_bitmap;

typedef struct {
    int64_t area;
    double center_x, center_y;
    cp_rect extent; /* tight; empty with the mask */
} cp_mask_measure;

/* The words that a bitmap of this size needs. */
size_t cp_bitmap_words(int width, int height);

/* An empty bitmap in the caller's words. */
cp_bitmap cp_bitmap_clear(uint64_t *words, cp_rect rect);

static inline uint64_t *cp_bitmap_row(const cp_bitmap *bitmap, int y)
{
    return bitmap->words + (size_t)(y - bitmap->rect.y1) * bitmap->row_words;
}

/* Within the rectangle. */
static inline bool cp_bitmap_get(const cp_bitmap *bitmap, int x, int y)
{
    unsigned column = (unsigned)(x - bitmap->rect.x1);
    return cp_bitmap_row(bitmap, y)[column / 64] >> column % 64 & 1;
}

/* The next run of set pixels down column `x`, searching from row `*end`. */
static inline bool cp_bitmap_next_run(const cp_bitmap *bitmap, int x, int *start, int *end)
{
    int y = *end;
    while (y < bitmap->rect.y2 && !cp_bitmap_get(bitmap, x, y))
        y++;
    for (*start = y; y < bitmap->rect.y2 && cp_bitmap_get(bitmap, x, y);)
        y++;
    *end = y;
    return y > *start;
}

static inline void cp_bitmap_toggle(const cp_bitmap *bitmap, int x, int y)
{
    unsigned column = (unsigned)(x - bitmap->rect.x1);
    cp_bitmap_row(bitmap, y)[column / 64] ^= (uint64_t)1 << column % 64;
}

/* Drawing by edges: mark each place where a column changes between outside and inside, just above row `y`
 * and in any order, then fill. `x` lies within the rectangle; `y` need not. */
static inline void cp_bitmap_mark_edge(const cp_bitmap *bitmap, int x, int y)
{
    cp_bitmap_toggle(bitmap, x, CP_CLAMP(y, bitmap->rect.y1, bitmap->rect.y2)); /* y2 is a spare row */
}

void cp_bitmap_fill_edges(const cp_bitmap *bitmap);
void cp_bitmap_fill_all(const cp_bitmap *bitmap);

/* Sets or clears the pixels of `to` that `from` has. */
void cp_bitmap_paint(const cp_bitmap *to, const cp_bitmap *from, bool set);

/* Copies the part of `from` under `to`, whose rectangle lies within it and holds all of its set pixels. */
void cp_bitmap_copy_part(const cp_bitmap *to, const cp_bitmap *from);

/* Adds the eight neighbours of each pixel, within the rectangle. */
void cp_bitmap_grow(const cp_bitmap *bitmap);

/* Clears the pixels of row `y` that lie outside the columns of `kept`. */
void cp_bitmap_keep_in_row(const cp_bitmap *bitmap, int y, cp_rect kept);

/* The next run of set pixels along row `y`, searching from column `*end`. */
bool cp_bitmap_next_in_row(const cp_bitmap *bitmap, int y, int *start, int *end);

cp_mask_measure cp_bitmap_measure(const cp_bitmap *bitmap);

/* Writes the points of cp_rect_strided(bitmap->rect, stride) as rows of whole bytes. */
void cp_bitmap_pack(const cp_bitmap *bitmap, int stride, uint8_t *packed);

/* Sets those points to 1 in a byte plane of the strided canvas, and leaves the others. */
void cp_bitmap_stamp(const cp_bitmap *bitmap, int stride, uint8_t *plane, size_t plane_width);

static inline size_t cp_packed_bytes(cp_rect rect)
{
    return (size_t)cp_divide_up(cp_rect_width(rect), 8) * (size_t)cp_rect_height(rect);
}

#endif
