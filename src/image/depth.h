/* What an image's pixels show of their range. A slide is judged by a grid of its tiles. */
#ifndef CP_IMAGE_DEPTH_H
#define CP_IMAGE_DEPTH_H

#include "image/probe.h"

/* Cameras of 10, 12 or 14 bits save to 16-bit files, whose high 8 bits are then nearly black. This sets
 * `significant_bits` to the fewest of 8, 10, 12, 14 and 16 that hold the channels that are shown, but for hot
 * pixels. */
cp_status cp_find_significant_bits(const char *path, cp_image_info *info, cp_error *error);

/* Sets the range of `tone` to two percentiles of each channel that is shown, as numpy.percentile gives them
 * of the finite samples. Where both are equal, it takes the least and the greatest sample. */
cp_status cp_find_percentiles(const char *path, cp_image_info *info, double low, double high,
                              cp_error *error);

#endif
