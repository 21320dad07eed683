#ifndef CP_IMAGE_ENCODE_H
#define CP_IMAGE_ENCODE_H

#include <stdio.h>

#include "image/picture.h"

/* Both write the file atomically. */
cp_status cp_write_png(const char *path, const cp_picture *picture, cp_error *error);

/* The picture is 8-bit RGB. Colour is subsampled below a quality of 95. */
cp_status cp_write_jpeg(const char *path, const cp_picture *picture, int quality, cp_error *error);

/* The same into a stream. */
bool cp_encode_jpeg(FILE *file, const cp_picture *picture, int quality);

#endif
