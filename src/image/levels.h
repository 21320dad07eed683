/* Changes of level that depend on the whole picture, or on a pixel's place in it. Each works in place, on
 * interleaved 8-bit RGB. */
#ifndef CP_IMAGE_LEVELS_H
#define CP_IMAGE_LEVELS_H

#include "image/picture.h"

/* Pillow's ImageOps.equalize and ImageOps.autocontrast, channel by channel. */
void cp_equalize(const cp_picture *picture);
void cp_auto_contrast(const cp_picture *picture);

/* level * factor + mean * (1 - factor), rounded down, where the mean is that of the picture in grey. */
void cp_scale_contrast(const cp_picture *picture, double factor, bool round_mean);

typedef struct {
    uint64_t seed;
    float mean, deviation;
    bool per_channel;
    bool toward_zero; /* the noise is rounded so; otherwise it is rounded down */
} cp_noise;

/* A pixel's noise depends only on the seed and its position, so that parts of a picture agree. The picture's
 * first pixel lies at `left`, `top`. */
void cp_add_noise(const cp_picture *picture, cp_noise noise, int left, int top);

#endif
