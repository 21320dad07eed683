#include "image/convolve.h"

#include <math.h>
#include <string.h>

static void add_row(uint16_t *sums, const uint8_t *in, int count)
{
#pragma omp simd
    for (int i = 0; i < count; i++)
        sums[i] = (uint16_t)(sums[i] + in[i]);
}

/* Sums `side` rows of the picture, from row `y` down. */
static void sum_columns(const cp_picture *from, int y, int side, uint16_t *sums)
{
    memset(sums, 0, 3 * (size_t)from->width * sizeof *sums);
    for (int k = 0; k < side; k++)
        add_row(sums, cp_picture_at(from, 0, y + k), 3 * from->width);
}

/* Rounds to the nearest, and ties to even as OpenCV does, in a way that vectorises. */
static inline float round_level(float level)
{
    const float no_fraction = 1 << 23;
    return level + no_fraction - no_fraction;
}

void cp_box_blur(const cp_picture *from, const cp_picture *to, int side, uint16_t *row)
{
    enum { CHUNK = 256 };
    float scale = 1 / (float)(side * side);
    for (int y = 0; y < to->height; y++) {
        sum_columns(from, y, side, row);
        for (int start = 0; start < 3 * to->width; start += CHUNK) {
            int32_t sums[CHUNK] = {0};
            int count = CP_MIN(CHUNK, 3 * to->width - start);
            for (int k = 0; k < side; k++) {
                const uint16_t *columns = row + start + 3 * (ptrdiff_t)k;
#pragma omp simd
                for (int i = 0; i < count; i++)
                    sums[i] += columns[i];
            }
            uint8_t *out = cp_picture_at(to, 0, y) + start;
#pragma omp simd
            for (int i = 0; i < count; i++)
                out[i] = (uint8_t)(int)round_level((float)sums[i] * scale);
        }
    }
}

/* Each cell once, as its distance in bytes from the kernel's first. Returns how many there are. */
static int list_cells(cp_kernel_line line, int side, size_t stride, size_t *offsets)
{
    int count = 0;
    for (int i = 0; i < line.points; i++) {
        double along = (double)i / (line.points - 1);
        long x = lrint(line.x1 + along * (line.x2 - line.x1));
        long y = lrint(line.y1 + along * (line.y2 - line.y1));
        size_t offset = (size_t)CP_CLAMP(y, 0, side - 1) * stride + 3 * (size_t)CP_CLAMP(x, 0, side - 1);
        if (!count || offsets[count - 1] != offset)
            offsets[count++] = offset;
    }
    return count;
}

void cp_motion_blur(const cp_picture *from, const cp_picture *to, int side, cp_kernel_line line,
                    uint16_t *row)
{
    size_t offsets[CP_MOST_BLUR];
    int cells = list_cells(line, side, from->stride, offsets), count = 3 * to->width;
    float scale = 1 / (float)cells;
    for (int y = 0; y < to->height; y++) {
        memset(row, 0, (size_t)count * sizeof *row);
        for (int k = 0; k < cells; k++)
            add_row(row, cp_picture_at(from, 0, y) + offsets[k], count);
        uint8_t *out = cp_picture_at(to, 0, y);
#pragma omp simd
        for (int i = 0; i < count; i++)
            out[i] = (uint8_t)(int)round_level((float)row[i] * scale);
    }
}

void cp_scale_sharpness(const cp_picture *from, const cp_picture *to, float factor, uint16_t *row)
{
    int count = 3 * to->width;
    for (int y = 0; y < to->height; y++) {
        sum_columns(from, y, 3, row);
        const uint8_t *middle = cp_picture_at(from, 1, y + 1);
        uint8_t *out = cp_picture_at(to, 0, y);
#pragma omp simd
        for (int i = 0; i < count; i++) {
            float smoothed = round_level((float)(row[i] + row[i + 3] + row[i + 6] + 4 * middle[i]) / 13);
            float level = (float)middle[i] * factor + smoothed * (1 - factor);
            level = level > 0 ? level : 0;
            out[i] = (uint8_t)(int)(level < 255 ? level : 255);
        }
    }
}
