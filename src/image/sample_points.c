#include "image/sample_points.h"

enum { WEIGHT_BITS = 8, ONE = 1 << WEIGHT_BITS, CHUNK = 64 };

static void to_fixed(const float *positions, int count, int side, bool nearest, int32_t *fixed)
{
    float last = (float)((side - 1) * ONE), shift = nearest ? 0 : 0.5F - ONE / 2.0F;
    int32_t kept_bits = nearest ? -ONE : -1;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        float at = positions[i] * ONE + shift;
        at = at > 0 ? at : 0;
        fixed[i] = (int32_t)(at < last ? at : last) & kept_bits;
    }
}

/* Two neighbouring pixels, weighted, with their channels in three lanes of 21 bits and 5 bits of fraction. */
static inline uint64_t blend_pair(const uint8_t *pair, uint64_t right)
{
    const uint64_t lanes = 1 | (uint64_t)1 << 21 | (uint64_t)1 << 42;
    uint64_t first = pair[0] | (uint64_t)pair[1] << 21 | (uint64_t)pair[2] << 42;
    uint64_t second = pair[3] | (uint64_t)pair[4] << 21 | (uint64_t)pair[5] << 42;
    return (first * (ONE - right) + second * right) >> 3 & 0x1fff * lanes;
}

void cp_sample_points(const cp_picture *picture, const float *xs, const float *ys, int count, bool nearest,
                      uint8_t *out)
{
    const uint64_t halves = (1 | (uint64_t)1 << 21 | (uint64_t)1 << 42) << 12;
    const uint8_t *pixels = picture->pixels;
    size_t stride = picture->stride;
    for (int start = 0; start < count; start += CHUNK) {
        int32_t columns[CHUNK], rows[CHUNK];
        int length = CP_MIN(CHUNK, count - start);
        to_fixed(xs + start, length, picture->width, nearest, columns);
        to_fixed(ys + start, length, picture->height, nearest, rows);
        for (int i = 0; i < length; i++, out += 3) {
            uint64_t right = (uint64_t)columns[i] % ONE, down = (uint64_t)rows[i] % ONE;
            const uint8_t *upper = pixels + (size_t)rows[i] / ONE * stride + (size_t)columns[i] / ONE * 3;
            const uint8_t *lower = down ? upper + stride : upper;
            uint64_t sum = blend_pair(upper, right) * (ONE - down) + blend_pair(lower, right) * down + halves;
            out[0] = (uint8_t)(sum >> 13);
            out[1] = (uint8_t)(sum >> 34);
            out[2] = (uint8_t)(sum >> 55);
        }
    }
}
