/* Writes a JPEG or a PNG row by row, so that the picture need never be in memory. */
#ifndef CP_IMAGE_ENCODER_H
#define CP_IMAGE_ENCODER_H

#include <stdio.h>

#include "image/picture.h"
#include "image/probe.h"

typedef struct {
    cp_image_format format;
    int width, height;
    int channels, channel_bytes; /* a JPEG is 8-bit RGB */
    int quality;                 /* of a JPEG; colour is subsampled below 95 */
} cp_encoding_options;

typedef struct cp_encoder cp_encoder;

/* The format in which parts or drawings of this image are written: JPEG stays JPEG, and the rest is PNG. */
cp_image_format cp_written_format(const cp_image_info *source);

/* Whether that can hold the source's own samples, so that they are read back the same. */
bool cp_can_write_native(const cp_image_info *source);

/* The most memory that an encoder takes. */
size_t cp_encoder_bytes(cp_image_format format, int width);

/* NULL if memory runs out. Any later failure sticks, and shows at the end. */
cp_encoder *cp_encoder_begin(FILE *file, const cp_encoding_options *options);
void cp_encoder_add_row(cp_encoder *encoder, const uint8_t *row);

/* Frees the encoder, which may be NULL. Returns whether every row was written, and if not sets errno. */
bool cp_encoder_end(cp_encoder *encoder);

#endif
