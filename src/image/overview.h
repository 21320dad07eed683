#ifndef CP_IMAGE_OVERVIEW_H
#define CP_IMAGE_OVERVIEW_H

#include "image/picture.h"
#include "image/probe.h"

/* Decodes a whole image as 8-bit RGB, smaller by a power of two: from the nearest level that it has, and then
 * by leaving pixels out. Free the picture's pixels whatever happens. */
cp_status cp_decode_overview(const char *path, const cp_image_info *info, int shrinking, cp_picture *picture,
                             cp_error *error);

#endif
