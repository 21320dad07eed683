/* A faster way through a PNG's pixels than libpng's: libdeflate inflates them all at once, and the row
 * kernels undo the filters. It takes only files in which nothing is amiss, so libpng decides about all
 * others. */
#ifndef CP_IMAGE_PNG_INFLATE_H
#define CP_IMAGE_PNG_INFLATE_H

#include "image/codec.h"

typedef struct cp_inflated_png cp_inflated_png;

/* The arena that it takes for a file of this size, whose pixels are whole bytes and not interlaced. It is 0
 * if the image is too large to be held whole, or if the build lacks libdeflate. */
size_t cp_png_inflate_bytes(int width, int height, int pixel_bytes, off_t file_size);

/* What libpng itself takes for an image of this width that is not interlaced. */
static inline size_t cp_libpng_bytes(int width)
{
    return 128 * CP_KIB + 3 * ((size_t)width + 64) * 8;
}

/* The job's `inflater`, which is kept from one image to the next. False if memory runs out. */
bool cp_png_inflater_create(cp_codec_job *job);
void cp_png_inflater_free(cp_codec_job *job);

/* Inflates the pixels, once libpng has accepted the header. It leaves the descriptor's position alone. NULL
 * if libpng must decode them instead. */
cp_inflated_png *cp_png_inflate(cp_codec_job *job, int channels, int channel_bytes);

/* As a codec's `row`. */
const uint8_t *cp_inflated_png_row(cp_inflated_png *png, const cp_codec_job *job, int y, uint8_t *buffer);

#endif
