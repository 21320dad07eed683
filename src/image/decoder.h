/* Decodes a window of an image, upright and row by row. JPEG and PNG need no allocation. */
#ifndef CP_IMAGE_DECODER_H
#define CP_IMAGE_DECODER_H

#include <stdatomic.h>

#include "base/axis_map.h"
#include "image/picture.h"
#include "image/probe.h"

typedef struct cp_decoder cp_decoder;

typedef struct {
    const char *path;
    const cp_image_info *info;
    int reduction;  /* 1, or what cp_image_reduction gives */
    cp_rect window; /* in reduced pixels; empty for all */
    bool native;    /* keep the file's own channels and depth, instead of 8-bit RGB */
    bool indices;   /* give an indexed image's numbers, unsigned and big-endian in `channel_bytes` each */

    /* Optional. Until it is set, the rows below the window of a JPEG or PNG are decoded too, so that a
     * damaged file fails whichever part of it is wanted. */
    atomic_bool *verified;

    uint64_t byte_limit; /* of a JPEG: take the file to end here; 0 for all of it */
} cp_decode_request;

/* The largest reduction that the file offers without going below `scale`. */
int cp_image_reduction(const cp_image_info *info, double scale);

/* The whole image at a reduction, and the map to it from full-size coordinates. */
cp_rect cp_reduced_rect(const cp_image_info *info, int reduction);
cp_map cp_reduced_map(const cp_image_info *info, int reduction);

/* The scratch memory that any request on this image can take. */
size_t cp_decoder_bytes(const cp_image_info *info);

/* To read all of an image, take windows of this width. In wider ones, a tile may be decoded several times. */
int cp_decoder_best_width(const cp_image_info *info);

/* Of the library that decodes JPEG, whose pixels may change from one release to the next. */
uint32_t cp_decoder_version(void);

/* NULL if memory runs out. */
cp_decoder *cp_decoder_create(size_t scratch_bytes);
void cp_decoder_free(cp_decoder *decoder);

/* Always pair these two. A failure anywhere between them is reported by the second. */
void cp_decoder_begin(cp_decoder *decoder, const cp_decode_request *request);
cp_status cp_decoder_end(cp_decoder *decoder, cp_error *error);

/* The window's part of row `y`, or NULL after a failure. Ask in ascending order; the last two rows stay
 * valid and may be asked for again. */
const uint8_t *cp_decoder_row(cp_decoder *decoder, int y);

/* Decodes the window into a picture of its size. With NULL it only checks that it can be decoded. */
cp_status cp_decode(cp_decoder *decoder, const cp_decode_request *request, const cp_picture *into,
                    cp_error *error);

/* The same with a decoder and a picture of its own. Free the picture's pixels when done. */
cp_status cp_decode_new(const cp_decode_request *request, cp_picture *picture, cp_error *error);

#endif
