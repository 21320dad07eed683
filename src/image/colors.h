/* Work on planar rows that compilers vectorise by themselves. */
#ifndef CP_IMAGE_COLORS_H
#define CP_IMAGE_COLORS_H

#include <stdint.h>

/* A level to add, three factors, degrees, and one of the six orders of the channels. */
enum {
    CP_BRIGHTNESS,
    CP_EARLY_CONTRAST,
    CP_SATURATION,
    CP_LATE_CONTRAST,
    CP_HUE,
    CP_CHANNEL_ORDER,
    CP_DISTORTION_VALUES
};

/* These two are cp_recolor_fns. The second's values are a gain and a shift, and it rounds down. */
void cp_distort_colors(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);
void cp_scale_levels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);

/* Rounds down. */
void cp_average_bytes(const uint8_t *a, const uint8_t *b, uint8_t *out, int count);

#endif
