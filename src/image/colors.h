/* Work on planar rows that compilers vectorise by themselves. */
#ifndef CP_IMAGE_COLORS_H
#define CP_IMAGE_COLORS_H

#include <stdint.h>

/* The values of cp_distort_colors: a level to add, three factors, degrees of hue, and one of the six orders
 * of the channels. */
enum {
    CP_BRIGHTNESS,
    CP_EARLY_CONTRAST,
    CP_SATURATION,
    CP_LATE_CONTRAST,
    CP_HUE,
    CP_CHANNEL_ORDER,
    CP_DISTORTION_VALUES
};

/* Each of these is a cp_recolor_fn. The comments say what its `values` hold. */
void cp_distort_colors(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);

/* A gain and a shift. The result is rounded down. */
void cp_scale_levels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);

/* A whole number to add to each channel. */
void cp_shift_levels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);

/* A factor of each pixel's distance from its grey. */
void cp_scale_saturation(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);

/* A cp_grey_method. */
void cp_make_grey(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);

/* One of the six orders of the channels. */
void cp_shuffle_channels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);

/* The bytes of a table of 256 levels. */
void cp_look_up_levels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values);

typedef enum { CP_GREY_WEIGHTED, CP_GREY_MIDRANGE, CP_GREY_MEAN, CP_GREY_MOST } cp_grey_method;

/* As OpenCV's RGB2GRAY computes it. */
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
