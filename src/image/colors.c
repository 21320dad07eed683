#include "image/colors.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"

static inline uint8_t to_byte(float level)
{
    level = level > 0 ? level : 0;
    return (uint8_t)(int)(level < 255 ? level : 255);
}

/* Hues are in sixths of a turn. A channel is at the full value within one of its own, and falls off over the
 * next. */
static inline float channel_of(float own_hue, float hue, float saturation, float value)
{
    float distance = fabsf(hue - own_hue);
    distance = CP_MIN(distance, 6 - distance) - 1;
    distance = distance > 0 ? distance : 0;
    return value * (1 - saturation * (distance < 1 ? distance : 1));
}

/* Through OpenCV's float HSV, which does not clip on the way. */
void cp_distort_colors(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values)
{
    uint8_t *planes[] = {red, green, blue, red, green};
    int order = (int)values[CP_CHANNEL_ORDER];
    uint8_t *first = planes[order % 3], *second = planes[order % 3 + 1 + order / 3],
            *third = planes[order % 3 + 2 - order / 3];
    float shift = (float)values[CP_BRIGHTNESS], early = (float)values[CP_EARLY_CONTRAST],
          late = (float)values[CP_LATE_CONTRAST], gain = (float)values[CP_SATURATION],
          most = gain > 1 ? 1 : FLT_MAX, turn = (float)fmod(values[CP_HUE] / 60 + 6, 6) + 6;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        float r = ((float)red[i] + shift) * early, g = ((float)green[i] + shift) * early,
              b = ((float)blue[i] + shift) * early;
        float value = CP_MAX(r, g), least = CP_MIN(r, g);
        value = CP_MAX(value, b);
        float range = value - CP_MIN(least, b), saturation = range / (fabsf(value) + FLT_EPSILON) * gain;
        float by_red = g - b, by_green = b - r + 2 * range, by_blue = r - g + 4 * range;
        float hue = (value == r ? by_red : value == g ? by_green : by_blue) / (range + FLT_EPSILON) + turn;
        hue -= 6 * (float)(int)(hue / 6);
        saturation = CP_MIN(saturation, most);
        first[i] = to_byte(channel_of(0, hue, saturation, value) * late + 0.5F);
        second[i] = to_byte(channel_of(2, hue, saturation, value) * late + 0.5F);
        third[i] = to_byte(channel_of(4, hue, saturation, value) * late + 0.5F);
    }
}

void cp_scale_levels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values)
{
    uint8_t *planes[] = {red, green, blue};
    float gain = (float)values[0], shift = (float)values[1];
    for (int c = 0; c < 3; c++) {
        uint8_t *plane = planes[c];
#pragma omp simd
        for (int i = 0; i < count; i++)
            plane[i] = to_byte((float)plane[i] * gain + shift);
    }
}

void cp_shift_levels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values)
{
    uint8_t *planes[] = {red, green, blue};
    for (int c = 0; c < 3; c++) {
        uint8_t *plane = planes[c], shift = (uint8_t)(int)values[c];
        uint8_t least = cp_level_below(-values[c]), most = cp_level_below(255 - values[c]);
#pragma omp simd
        for (int i = 0; i < count; i++) {
            uint8_t level = plane[i] > least ? plane[i] : least;
            plane[i] = (uint8_t)((level < most ? level : most) + shift);
        }
    }
}

void cp_scale_saturation(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values)
{
    float factor = (float)values[0], rest = (float)(1 - values[0]);
#pragma omp simd
    for (int i = 0; i < count; i++) {
        float base = (float)cp_grey_of(red[i], green[i], blue[i]) * rest + 0.5F;
        red[i] = to_byte((float)red[i] * factor + base);
        green[i] = to_byte((float)green[i] * factor + base);
        blue[i] = to_byte((float)blue[i] * factor + base);
    }
}

static int plain_grey(cp_grey_method method, int red, int green, int blue)
{
    int most = CP_MAX(red, CP_MAX(green, blue)), least = CP_MIN(red, CP_MIN(green, blue));
    if (method == CP_GREY_MEAN)
        return (red + green + blue) / 3;
    return method == CP_GREY_MOST ? most : (least + most) / 2;
}

void cp_make_grey(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values)
{
    cp_grey_method method = (cp_grey_method)values[0];
    if (method == CP_GREY_WEIGHTED) {
#pragma omp simd
        for (int i = 0; i < count; i++)
            red[i] = (uint8_t)cp_grey_of(red[i], green[i], blue[i]);
    } else {
        for (int i = 0; i < count; i++)
            red[i] = (uint8_t)plain_grey(method, red[i], green[i], blue[i]);
    }
    memcpy(green, red, (size_t)count);
    memcpy(blue, red, (size_t)count);
}

void cp_shuffle_channels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values)
{
    uint8_t *planes[] = {red, green, blue, red, green};
    int start = (int)values[0] % 3, reversed = (int)values[0] / 3;
    uint8_t *first = planes[start], *second = planes[start + 1 + reversed],
            *third = planes[start + 2 - reversed];
#pragma omp simd
    for (int i = 0; i < count; i++) {
        uint8_t r = red[i], g = green[i], b = blue[i];
        first[i] = r;
        second[i] = g;
        third[i] = b;
    }
}

void cp_look_up_levels(uint8_t *red, uint8_t *green, uint8_t *blue, int count, const double *values)
{
    const uint8_t *table = (const uint8_t *)values;
    for (int i = 0; i < count; i++) {
        uint8_t r = table[red[i]], g = table[green[i]], b = table[blue[i]];
        red[i] = r;
        green[i] = g;
        blue[i] = b;
    }
}

void cp_average_bytes(const uint8_t *a, const uint8_t *b, uint8_t *out, int count)
{
#pragma omp simd
    for (int i = 0; i < count; i++)
        out[i] = (uint8_t)((a[i] & b[i]) + ((a[i] ^ b[i]) >> 1));
}
