#include "image/filters.h"

#include <math.h>
#include <string.h>

/* The pixel that stands in for one outside: BORDER_REPLICATE for a median, and else BORDER_REFLECT_101. */
static int border_source(cp_filter filter, int position, int start, int end)
{
    int last = end - start - 1;
    if (filter.kind == CP_FILTER_MEDIAN || !last)
        return CP_CLAMP(position, start, end - 1);
    int folded = (position < start ? start - position : position - start) % (2 * last);
    return start + (folded > last ? 2 * last - folded : folded);
}

static void extend_row(cp_filter filter, const cp_picture *picture, cp_rect inner, int y, int first, int end)
{
    for (int x = first; x < end; x++)
        memcpy(cp_picture_at(picture, x, y),
               cp_picture_at(picture, border_source(filter, x, inner.x1, inner.x2), y), 3);
}

void cp_filter_extend(cp_filter filter, const cp_picture *picture, cp_rect inner)
{
    for (int y = inner.y1; y < inner.y2; y++) {
        extend_row(filter, picture, inner, y, 0, inner.x1);
        extend_row(filter, picture, inner, y, inner.x2, picture->width);
    }
    for (int y = 0; y < picture->height; y++)
        if (y < inner.y1 || y >= inner.y2)
            memcpy(cp_picture_at(picture, 0, y),
                   cp_picture_at(picture, 0, border_source(filter, y, inner.y1, inner.y2)),
                   3 * (size_t)picture->width);
}

/* In 256ths. Rounding errors are passed on toward the middle, so that they add up to one. */
static void gaussian_weights(cp_filter filter, uint16_t *weights)
{
    static const uint16_t small[][4] = {{0}, {64}, {16, 64}, {8, 28, 56}, {4, 13, 30, 51}}; /* OpenCV's own */
    int reach = filter.side / 2, rest = 256;
    double sigma = filter.sigma > 0 ? filter.sigma : 0.3 * (reach - 1) + 0.8, total = 0, error = 0;
    for (int i = -reach; i <= reach; i++)
        total += exp(-i * i / (2 * sigma * sigma));
    for (int i = 0; i < reach; i++) {
        double exact = 256 * exp(-(reach - i) * (reach - i) / (2 * sigma * sigma)) / total + error;
        weights[i] =
            filter.sigma <= 0 && reach < (int)CP_COUNT(small) ? small[reach][i] : (uint16_t)lrint(exact);
        weights[2 * reach - i] = weights[i];
        error = exact - weights[i];
        rest -= 2 * weights[i];
    }
    weights[reach] = (uint16_t)rest;
}

/* Both filters take this many bytes at a time, which any processor's vectors hold. */
enum { LANES = 16 };

static void gaussian_blur(cp_filter filter, const cp_picture *from, const cp_picture *to, uint16_t *row)
{
    uint16_t weights[CP_MOST_BLUR];
    gaussian_weights(filter, weights);
    for (int y = 0; y < to->height; y++) {
        for (int i = 0; i < 3 * from->width; i += LANES) {
            uint16_t sums[LANES] = {0};
            const uint8_t *in = cp_picture_at(from, 0, y) + i;
            for (int k = 0; k < filter.side; k++, in += from->stride)
                for (int lane = 0; lane < LANES; lane++)
                    sums[lane] = (uint16_t)(sums[lane] + weights[k] * in[lane]);
            memcpy(row + i, sums, sizeof sums);
        }
        for (int i = 0; i < 3 * to->width; i += LANES) {
            uint32_t sums[LANES] = {0};
            uint8_t bytes[LANES];
            for (int k = 0; k < filter.side; k++)
                for (int lane = 0; lane < LANES; lane++)
                    sums[lane] += (uint32_t)weights[k] * row[i + 3 * k + lane];
            for (int lane = 0; lane < LANES; lane++)
                bytes[lane] = (uint8_t)((sums[lane] + (1 << 15)) >> 16);
            memcpy(cp_picture_at(to, 0, y) + i, bytes, (size_t)CP_MIN(LANES, 3 * to->width - i));
        }
    }
}

typedef uint8_t byte_lanes __attribute__((vector_size(LANES), aligned(1), may_alias));

/* A median is the largest level that at most half of the window lies below, so it is found bit by bit. */
static void median_blur(cp_filter filter, const cp_picture *from, const cp_picture *to)
{
    uint8_t half = (uint8_t)(filter.side * filter.side / 2);
    for (int y = 0; y < to->height; y++) {
        for (int i = 0; i < 3 * to->width; i += LANES) {
            byte_lanes median = {0};
            for (uint8_t bit = 128; bit; bit /= 2) {
                byte_lanes trial = median | bit, reaching = {0};
                const uint8_t *in = cp_picture_at(from, 0, y) + i;
                for (int down = 0; down < filter.side; down++, in += from->stride)
                    for (int across = 0; across < filter.side; across++)
                        reaching -= (byte_lanes)(*(const byte_lanes *)(in + 3 * across) >= trial);
                median |= (byte_lanes)(reaching > half) & bit;
            }
            memcpy(cp_picture_at(to, 0, y) + i, &median, (size_t)CP_MIN(LANES, 3 * to->width - i));
        }
    }
}

void cp_filter_apply(cp_filter filter, const cp_picture *from, const cp_picture *to, uint16_t *row)
{
    if (filter.kind == CP_FILTER_MEDIAN)
        median_blur(filter, from, to);
    else if (filter.kind == CP_FILTER_BOX)
        cp_box_blur(from, to, filter.side, row);
    else if (filter.kind == CP_FILTER_MOTION)
        cp_motion_blur(from, to, filter.side, filter.line, row);
    else if (filter.kind == CP_FILTER_SHARPNESS)
        cp_scale_sharpness(from, to, (float)filter.factor, row);
    else
        gaussian_blur(filter, from, to, row);
}
