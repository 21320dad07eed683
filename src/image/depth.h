/* Cameras of 10, 12 or 14 bits save to 16-bit PNGs, whose high 8 bits are then nearly black. */
#ifndef CP_IMAGE_DEPTH_H
#define CP_IMAGE_DEPTH_H

#include "image/probe.h"

/* Sets a 16-bit PNG's `significant_bits` to the fewest of 8, 10, 12, 14 and 16 that hold its colours. */
cp_status cp_find_significant_bits(const char *path, cp_image_info *info, cp_error *error);

#endif
