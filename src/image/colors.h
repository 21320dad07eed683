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

/* More cp_recolor_fns. Their values are, in turn: three whole numbers to add; a factor of each pixel's
 * distance from its grey; a cp_grey_method; one of the six orders; and the bytes of a table of 256 levels. */
void cp_shift_levels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);
void cp_scale_saturation(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);
void cp_make_grey(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);
void cp_shuffle_channels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);
void cp_look_up_levels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);

typedef enum { CP_GREY_WEIGHTED, CP_GREY_MIDRANGE, CP_GREY_MEAN, CP_GREY_MOST } cp_grey_method;

/* OpenCV's. */
static inline int cp_grey_of(int red, int green, int blue)
{
    return (9798 * red + 19235 * green + 3735 * blue + (1 << 14)) >> 15;
}

/* Clipped and rounded down, as NumPy makes bytes. */
static inline uint8_t cp_level_below(double level)
{
    return (uint8_t)(level < 0 ? 0 : level > 255 ? 255 : (int)level);
}

/* Rounds down. */
void cp_average_bytes(const uint8_t *a, const uint8_t *b, uint8_t *out, int count);

#endif
