/* From the samples of a decoded strip or tile to those of a native row. */
#ifndef CP_IMAGE_TIFF_SAMPLES_H
#define CP_IMAGE_TIFF_SAMPLES_H

#include "image/probe.h"

typedef struct {
    int bits; /* as stored */
    cp_sample_type type;
    int bytes;     /* as delivered, big-endian */
    bool inverted; /* zero is white */
    bool indices;  /* deliver the numbers themselves, unsigned */
} cp_tiff_samples;

/* Converts samples `first`, `first + step` and so on of a row as libtiff decodes it, to every `to_step` bytes
 * of `to`. Samples of under 8 bits are stretched to 255, and those of 64 bits narrowed to 32. Returns NULL,
 * or why a sample cannot be delivered. */
const char *cp_tiff_convert_samples(const cp_tiff_samples *samples, const uint8_t *row, size_t first,
                                    size_t step, int count, uint8_t *to, size_t to_step);

#endif
