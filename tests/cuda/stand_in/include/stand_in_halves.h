/* Conversions between float and the two 16-bit formats. They round to nearest, ties to even. */
#ifndef STAND_IN_HALVES_H
#define STAND_IN_HALVES_H

#include <stdint.h>

typedef union {
    float value;
    uint32_t bits;
} stand_in_float;

static inline uint32_t stand_in_drop_bits(uint32_t bits, int count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static inline uint16_t stand_in_to_half(float value)
{
    stand_in_float number = {value};
    uint32_t sign = number.bits >> 16 & 0x8000, magnitude = number.bits & 0x7fffffff;
    if (magnitude > 0x7f800000)
        return 0x7fff;
    if (magnitude >= 0x47800000) /* 2^16 */
        return (uint16_t)(sign | 0x7c00);
    if (magnitude >= 0x38800000) /* 2^-14, the least normal half */
        return (uint16_t)(sign | stand_in_drop_bits(magnitude - ((127 - 15) << 23), 13));
    /* Floats just above 0.5 are spaced like subnormal halves, so the addition does the rounding. */
    number.bits = magnitude;
    number.value += 0.5f;
    return (uint16_t)(sign | (number.bits & 0x7ff));
}

static inline float stand_in_from_half(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffu;
    stand_in_float number = {(float)magnitude / (1 << 24)};
    if (magnitude >= 0x7c00)
        number.bits = magnitude << 13 | 0x7f800000;
    else if (magnitude >= 0x400)
        number.bits = (magnitude << 13) + ((127 - 15) << 23);
    return half & 0x8000 ? -number.value : number.value;
}

static inline uint16_t stand_in_to_bfloat16(float value)
{
    stand_in_float number = {value};
    return (uint16_t)((number.bits & 0x7fffffff) > 0x7f800000 ? 0x7fff : stand_in_drop_bits(number.bits, 16));
}

static inline float stand_in_from_bfloat16(uint16_t half)
{
    stand_in_float number;
    number.bits = (uint32_t)half << 16;
    return number.value;
}

#endif
