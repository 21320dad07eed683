#ifndef CP_OFFLINE_COPY_IMAGE_H
#define CP_OFFLINE_COPY_IMAGE_H

#include "image/probe.h"

/* Copies an image's file. If `info` passes over the file's EXIF orientation, the copy has no EXIF, so that
 * other loaders do not turn it away from its labels. The pixels are never encoded again. */
cp_status cp_copy_image(const char *from, const cp_image_info *info, const char *to, cp_error *error);

#endif
