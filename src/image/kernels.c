#include "image/kernels.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

void cp_column_taps_finish(cp_column_taps *taps, int count)
{
    taps->leftmost = taps->starts[0] > taps->starts[count - 1] ? 3 : 0;
    taps->close = true;
    for (int i = 0; i < count / 4 * 4; i++) {
        int offset = taps->starts[i] - taps->starts[i / 4 * 4 + taps->leftmost];
        taps->close &= offset >= 0 && offset < CP_PLANE_SLACK - 1;
        for (int byte = 0; byte < 4; byte++)
            taps->picks[i][byte] = (uint8_t)(2 * offset + byte);
    }
}

static void blend_rows(const uint8_t *upper, const uint8_t *lower, int weight, const cp_blended_row *out,
                       int count)
{
    for (int c = 0; c < 3; c++) {
        int16_t *plane = out->planes[c];
        for (int i = 0; i < count; i++) {
            int above = upper[3 * i + c], below = lower[3 * i + c];
            plane[i] = (int16_t)(above * 128 + (((below - above) * weight + 128) >> 8));
        }
    }
}

static void blend_columns(const cp_blended_row *row, const cp_column_taps *taps, uint8_t *const planes[3],
                          int first, int end)
{
    const cp_blended_row from = *row;
    const cp_column_taps own = *taps;
    uint8_t *const to[3] = {planes[0], planes[1], planes[2]}; /* copies, which the stores cannot alias */
    for (int i = first; i < end; i++) {
        int start = own.starts[i], left = own.weights[i][0], right = own.weights[i][1], half = 1 << 20;
        for (int c = 0; c < 3; c++)
            to[c][i] =
                (uint8_t)((from.planes[c][start] * left + from.planes[c][start + 1] * right + half) >> 21);
    }
}

static int divide_like_opencv(int dividend, int unit, int divisor)
{
    return divisor ? (dividend * ((2 * unit + divisor) / (2 * divisor)) + (1 << 11)) >> 12 : 0;
}

/* A channel is at the full value within 30 of its own hue, and falls off over the next 30. */
static uint8_t channel_of(int own_hue, int hue, int saturation, int value)
{
    int distance = abs(hue - own_hue);
    distance = CP_MIN(distance, 180 - distance) - 30;
    int fraction = (saturation * CP_CLAMP(distance, 0, 30) * 8 * CP_HSV_FRACTION) >> 16;
    return (uint8_t)(value - ((value * fraction + (1 << 14)) >> 15));
}

static void shift_hsv(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *shifts)
{
    for (int i = 0; i < count; i++) {
        int r = red[i], g = green[i], b = blue[i];
        int value = CP_MAX(r, CP_MAX(g, b)), range = value - CP_MIN(r, CP_MIN(g, b));
        int sector = value == r ? g - b : value == g ? b - r + 2 * range : r - g + 4 * range;
        int hue = (divide_like_opencv(sector, CP_HUE_UNIT, range) + (int)shifts[0] + 360) % 180;
        int saturation = divide_like_opencv(range, CP_SATURATION_UNIT, value) + (int)shifts[1];
        saturation = CP_CLAMP(saturation, 0, 255);
        value = CP_CLAMP(value + (int)shifts[2], 0, 255);
        red[i] = channel_of(0, hue, saturation, value);
        green[i] = channel_of(60, hue, saturation, value);
        blue[i] = channel_of(120, hue, saturation, value);
    }
}

static void normalize(const uint8_t *in, float mean, float scale, float *out, int count)
{
    for (int i = 0; i < count; i++)
        out[i] = ((float)in[i] - mean) * scale;
}

/* Of the three, the nearest to left + above - corner. This is stb_image's form, which needs no branch. */
static inline int paeth(int left, int above, int corner)
{
    int threshold = 3 * corner - above - left, low = CP_MIN(left, above), high = CP_MAX(left, above);
    int unless_high = high <= threshold ? low : corner;
    return threshold <= low ? high : unless_high;
}

static void unfilter_png(cp_png_filter filter, const uint8_t *in, const uint8_t *above, uint8_t *out,
                         int count, int pixel_bytes)
{
    if (filter == CP_PNG_NONE) {
        memcpy(out, in, (size_t)count);
        return;
    }
    if (filter == CP_PNG_UP) {
#pragma omp simd
        for (int i = 0; i < count; i++)
            out[i] = (uint8_t)(in[i] + above[i]);
        return;
    }
    for (int channel = 0; channel < pixel_bytes; channel++) {
        int left = 0, corner = 0;
        for (int i = channel; i < count; i += pixel_bytes) {
            int guess = filter == CP_PNG_SUB       ? left
                        : filter == CP_PNG_AVERAGE ? (left + above[i]) / 2
                                                   : paeth(left, above[i], corner);
            corner = above[i];
            left = out[i] = (uint8_t)(in[i] + guess);
        }
    }
}

const cp_image_kernels cp_image_kernels_portable = {.blend_rows = blend_rows,
                                                    .blend_columns = blend_columns,
                                                    .shift_hsv = shift_hsv,
                                                    .normalize = normalize,
                                                    .unfilter_png = unfilter_png};

const cp_image_kernels *cp_image_kernels_for(unsigned cpu)
{
#if CP_HAVE_AVX2
    if (cpu & CP_CPU_AVX2)
        return &cp_image_kernels_avx2;
#endif
#if CP_HAVE_NEON
    if (cpu & CP_CPU_NEON)
        return &cp_image_kernels_neon;
#endif
    (void)cpu;
    return &cp_image_kernels_portable;
}
