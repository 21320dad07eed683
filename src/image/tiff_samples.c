#include "image/tiff_samples.h"

#include <math.h>
#include <string.h>

/* libtiff gives whole bytes in the machine's order, which is little-endian, and packs other widths from the
 * highest bit down. */
static uint64_t stored_bits(const uint8_t *row, size_t index, int bits)
{
    size_t first_bit = index * (size_t)bits;
    const uint8_t *from = row + first_bit / 8;
    uint64_t value = 0;
    if (bits % 8 == 0 && (bits <= 32 || bits == 64)) {
        for (int i = 0; i < bits / 8; i++)
            value = value << 8 | from[bits / 8 - 1 - i];
        return value;
    }
    int held = -(int)(first_bit % 8);
    for (; held < bits; held += 8)
        value = value << 8 | *from++;
    return value >> (held - bits) & (((uint64_t)1 << bits) - 1);
}

static double half_value(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                  : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                 : ldexp(fraction, -24);
    return bits >> 15 ? -size : size;
}

static double float_value(uint64_t stored, int bits)
{
    if (bits == 16)
        return half_value(stored);
    if (bits == 32) {
        float single;
        memcpy(&single, &(uint32_t){(uint32_t)stored}, sizeof single);
        return single;
    }
    double value;
    memcpy(&value, &stored, sizeof value);
    return value;
}

static const char *convert_float(const cp_tiff_samples *samples, uint64_t stored, uint32_t *result)
{
    double value = float_value(stored, samples->bits);
    if (!samples->indices) {
        memcpy(result, &(float){(float)value}, sizeof *result);
        return NULL;
    }
    if (!(value >= 0 && value <= UINT32_MAX && value == (uint32_t)value))
        return "it holds fractions or negative numbers, so its pixels are not labels";
    *result = (uint32_t)value;
    return NULL;
}

static const char *convert_signed(const cp_tiff_samples *samples, uint64_t stored, uint32_t *result)
{
    int unused = 64 - samples->bits;
    int64_t value = (int64_t)(stored << unused) >> unused;
    *result = (uint32_t)value;
    if (samples->indices && value < 0)
        return "it holds negative numbers, so its pixels are not labels";
    return value < INT32_MIN || value > INT32_MAX ? "it holds numbers that do not fit 32 bits" : NULL;
}

static const char *convert_unsigned(const cp_tiff_samples *samples, uint64_t stored, uint32_t *result)
{
    if (stored > UINT32_MAX)
        return "it holds numbers that do not fit 32 bits";
    uint32_t most = samples->bits < 32 ? (1u << samples->bits) - 1 : UINT32_MAX;
    *result = samples->inverted ? most - (uint32_t)stored : (uint32_t)stored;
    if (samples->bits < 8 && !samples->indices)
        *result = *result * 255 / most;
    return NULL;
}

/* Samples that only change their byte order. With `bytes` constant, this is a few instructions each. */
static inline void swap_samples(const uint8_t *from, size_t step, int bytes, int count, uint8_t *to,
                                size_t to_step)
{
    for (int x = 0; x < count; x++, from += step * (size_t)bytes, to += to_step)
        for (int i = 0; i < bytes; i++)
            to[i] = from[bytes - 1 - i];
}

const char *cp_tiff_convert_samples(const cp_tiff_samples *samples, const uint8_t *row, size_t first,
                                    size_t step, int count, uint8_t *to, size_t to_step)
{
    int bytes = samples->bytes;
    if (samples->bits == 8 * bytes && !samples->inverted &&
        (!samples->indices || samples->type == CP_SAMPLE_UNSIGNED)) {
        const uint8_t *from = row + first * (size_t)bytes;
        if (bytes == 1 && step == 1 && to_step == 1)
            memcpy(to, from, (size_t)count);
        else if (bytes == 1)
            swap_samples(from, step, 1, count, to, to_step);
        else if (bytes == 2)
            swap_samples(from, step, 2, count, to, to_step);
        else
            swap_samples(from, step, 4, count, to, to_step);
        return NULL;
    }
    for (int x = 0; x < count; x++, first += step, to += to_step) {
        uint64_t stored = stored_bits(row, first, samples->bits);
        uint32_t value = 0;
        const char *fault = samples->type == CP_SAMPLE_FLOAT    ? convert_float(samples, stored, &value)
                            : samples->type == CP_SAMPLE_SIGNED ? convert_signed(samples, stored, &value)
                                                                : convert_unsigned(samples, stored, &value);
        if (fault)
            return fault;
        for (int i = 0; i < bytes; i++)
            to[i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
    }
    return NULL;
}
