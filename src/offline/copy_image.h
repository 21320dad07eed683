#ifndef CP_OFFLINE_COPY_IMAGE_H
#define CP_OFFLINE_COPY_IMAGE_H

#include "image/probe.h"

/* Copies an image's file but for its EXIF. The pixels are not encoded again. */
cp_status cp_copy_without_exif(const char *from, cp_image_format format, const char *to, cp_error *error);

#endif
