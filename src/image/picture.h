#ifndef CP_IMAGE_PICTURE_H
#define CP_IMAGE_PICTURE_H

#include "base/error.h"
#include "base/rect.h"

/* Kernels may read this far past the last pixel of a row. */
enum { CP_ROW_SLACK = 64 };

/* Interleaved pixels. Two-byte channels are big-endian, as in PNG. */
typedef struct {
    uint8_t *pixels;
    int width, height;
    int channels, channel_bytes;
    size_t stride;
} cp_picture;

/* Black. Free `pixels` when done. */
cp_status cp_picture_alloc(cp_picture *picture, int width, int height, int channels, int channel_bytes,
                           cp_error *error);

static inline uint8_t *cp_picture_at(const cp_picture *picture, int x, int y)
{
    return picture->pixels + (size_t)y * picture->stride +
           (size_t)x * (size_t)(picture->channels * picture->channel_bytes);
}

/* Shares the pixels. */
cp_picture cp_picture_view(const cp_picture *picture, cp_rect part);

/* Makes each pixel of `to` the mean of the area of `from` that it covers. */
void cp_picture_shrink(const cp_picture *from, const cp_picture *to);

/* Drawing, on 8-bit RGB. What falls outside is left out. `opacity` runs from 0 to 256. */
void cp_picture_blend(const cp_picture *picture, int x, int y, const uint8_t rgb[3], int opacity);
void cp_picture_fill(const cp_picture *picture, cp_rect rect, const uint8_t rgb[3], int opacity);
void cp_picture_outline(const cp_picture *picture, cp_rect rect, const uint8_t rgb[3], int opacity);

/* A bright colour that is unlike those of neighbouring numbers. */
void cp_distinct_color(unsigned number, uint8_t rgb[3]);

/* The colour that a class has in every picture. */
void cp_class_color(int label, uint8_t rgb[3]);

#endif
