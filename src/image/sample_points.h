#ifndef CP_IMAGE_SAMPLE_POINTS_H
#define CP_IMAGE_SAMPLE_POINTS_H

#include "image/picture.h"

/* Writes the RGB of a picture at each point, where a pixel's centre is at a half. A point outside takes the
 * edge's. The picture has CP_ROW_SLACK after it. */
void cp_sample_points(const cp_picture *picture, const float *xs, const float *ys, int count, bool nearest,
                      uint8_t *out);

#endif
