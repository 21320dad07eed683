#include "image/picture.h"

#include <math.h>

#include "base/memory.h"

cp_status cp_picture_alloc(cp_picture *picture, int width, int height, int channels, int channel_bytes,
                           cp_error *error)
{
    size_t stride = (size_t)width * (size_t)(channels * channel_bytes);
    uint8_t *pixels = cp_alloc(cp_size_add(cp_size_mul(stride, (size_t)height), CP_ROW_SLACK), 1);
    *picture = (cp_picture){pixels, width, height, channels, channel_bytes, stride};
    return pixels ? CP_OK
                  : cp_fail(error, CP_ERROR_MEMORY, "out of memory for a %dx%d picture", width, height);
}

cp_picture cp_picture_view(const cp_picture *picture, cp_rect part)
{
    cp_picture view = *picture;
    view.pixels = cp_picture_at(picture, part.x1, part.y1);
    view.width = cp_rect_width(part);
    view.height = cp_rect_height(part);
    return view;
}

static void average_area(const cp_picture *from, double x1, double y1, double x2, double y2, uint8_t *out)
{
    double sums[4] = {0};
    bool wide = from->channel_bytes == 2;
    for (int y = (int)y1; y < y2 && y < from->height; y++) {
        double height = CP_MIN(y + 1, y2) - CP_MAX(y, y1);
        for (int x = (int)x1; x < x2 && x < from->width; x++) {
            double weight = height * (CP_MIN(x + 1, x2) - CP_MAX(x, x1));
            const uint8_t *in = cp_picture_at(from, x, y);
            for (int c = 0; c < from->channels; c++, in += from->channel_bytes)
                sums[c] += weight * (wide ? in[0] << 8 | in[1] : in[0]);
        }
    }
    for (int c = 0; c < from->channels; c++) {
        int mean = cp_floor(sums[c] / ((x2 - x1) * (y2 - y1)) + 0.5);
        if (wide)
            *out++ = (uint8_t)(mean >> 8);
        *out++ = (uint8_t)mean;
    }
}

void cp_picture_shrink(const cp_picture *from, const cp_picture *to)
{
    double across = (double)from->width / to->width, down = (double)from->height / to->height;
    for (int y = 0; y < to->height; y++)
        for (int x = 0; x < to->width; x++)
            average_area(from, x * across, y * down, (x + 1) * across, (y + 1) * down,
                         cp_picture_at(to, x, y));
}

void cp_picture_blend(const cp_picture *picture, int x, int y, const uint8_t rgb[3], int opacity)
{
    if (x < 0 || y < 0 || x >= picture->width || y >= picture->height)
        return;
    uint8_t *pixel = cp_picture_at(picture, x, y);
    for (int c = 0; c < 3; c++)
        pixel[c] = (uint8_t)((pixel[c] * (256 - opacity) + rgb[c] * opacity) >> 8);
}

void cp_picture_fill(const cp_picture *picture, cp_rect rect, const uint8_t rgb[3], int opacity)
{
    for (int y = rect.y1; y < rect.y2; y++)
        for (int x = rect.x1; x < rect.x2; x++)
            cp_picture_blend(picture, x, y, rgb, opacity);
}

void cp_picture_outline(const cp_picture *picture, cp_rect rect, const uint8_t rgb[3], int opacity)
{
    for (int x = rect.x1; x < rect.x2; x++) {
        cp_picture_blend(picture, x, rect.y1, rgb, opacity);
        cp_picture_blend(picture, x, rect.y2 - 1, rgb, opacity);
    }
    for (int y = rect.y1 + 1; y < rect.y2 - 1; y++) {
        cp_picture_blend(picture, rect.x1, y, rgb, opacity);
        cp_picture_blend(picture, rect.x2 - 1, y, rgb, opacity);
    }
}

void cp_distinct_color(unsigned number, uint8_t rgb[3])
{
    const double golden_angle = 2.399963229728653;
    for (int c = 0; c < 3; c++) {
        double level = 150 + 170 * cos(number * golden_angle - c * 2 * CP_PI / 3);
        rgb[c] = (uint8_t)CP_CLAMP(level, 30, 255);
    }
}

/* Hues come close again after 13, 21 and 34 classes, so they come in four shades. */
void cp_class_color(int label, uint8_t rgb[3])
{
    static const struct {
        double scale, offset;
    } shades[] = {{1, 0}, {0.55, 114}, {0.8, 0}, {0.55, 50}};
    cp_distinct_color((unsigned)label, rgb);
    size_t shade = (size_t)label % CP_COUNT(shades);
    for (int c = 0; c < 3; c++)
        rgb[c] = (uint8_t)(rgb[c] * shades[shade].scale + shades[shade].offset);
}
