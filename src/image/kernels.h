/* The per-row pixel work. Every version of a kernel gives the same bits. */
#ifndef CP_IMAGE_KERNELS_H
#define CP_IMAGE_KERNELS_H

#include "base/cpu.h"
#include "cocoprep.h"

enum { CP_ROW_WEIGHT_ONE = 1 << 15, CP_COLUMN_WEIGHT_ONE = 1 << 14 };

/* A row of the source, blended with the next, as three planes. Each needs CP_PLANE_SLACK more values. */
typedef struct {
    int16_t *planes[3];
} cp_blended_row;

enum { CP_PLANE_SLACK = 8 };

/* For each output pixel: its left neighbour in a blended row, and the weights of that one and the next. */
typedef struct {
    int32_t *starts;
    int16_t (*weights)[2];

    /* cp_column_taps_finish sets these. If the taps are `close`, the neighbours of each four pixels lie
     * within 16 bytes from the start of their `leftmost`, which is 0 or 3, and `picks` are the bytes of each
     * pixel's. */
    uint8_t (*picks)[4];
    bool close;
    int leftmost;
} cp_column_taps;

void cp_column_taps_finish(cp_column_taps *taps, int count);

typedef enum { CP_PNG_NONE, CP_PNG_SUB, CP_PNG_UP, CP_PNG_AVERAGE, CP_PNG_PAETH } cp_png_filter;

typedef struct cp_image_kernels {
    /* out = 128 * (upper + (lower - upper) * weight) for RGB pixels, and a weight below CP_ROW_WEIGHT_ONE. */
    void (*blend_rows)(const uint8_t *upper, const uint8_t *lower, int weight, const cp_blended_row *out,
                       int count);

    /* Makes the pixels from `first` up to `end` of three planes. `first` is a multiple of 4. */
    void (*blend_columns)(const cp_blended_row *row, const cp_column_taps *taps, uint8_t *const planes[3],
                          int first, int end);

    /* Adds three whole numbers in OpenCV's 8-bit HSV: up to 180 either way to hue, and 255 to the others. */
    cp_recolor_fn shift_hsv;

    /* out = (in - mean) * scale */
    void (*normalize)(const uint8_t *in, float mean, float scale, float *out, int count);

    /* Undoes the filter of a PNG's row of `count` bytes, with pixels of up to 8. It may read and write up to
     * 8 bytes past each row. */
    void (*unfilter_png)(cp_png_filter filter, const uint8_t *in, const uint8_t *above, uint8_t *out,
                         int count, int pixel_bytes);
} cp_image_kernels;

/* `cpu` holds CP_CPU_ flags. */
const cp_image_kernels *cp_image_kernels_for(unsigned cpu);

extern const cp_image_kernels cp_image_kernels_portable, cp_image_kernels_avx2, cp_image_kernels_neon;

/* OpenCV divides by multiplying with these over a value, rounded, in 12-bit fixed point. */
enum { CP_SATURATION_UNIT = 255 << 12, CP_HUE_UNIT = 30 << 12 };

/* 2^28 / (255 * 30): turns saturation times a hue distance into a 15-bit fraction. */
enum { CP_HSV_FRACTION = 35089 };

#endif
