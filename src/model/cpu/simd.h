/* Eight floats at a time, in the compiler's generic vectors. A file that includes this has its AVX2 twin
 * compiled with those instructions and with fused multiply-adds. The other twins give the same bits on any
 * processor. */
#ifndef CD_MODEL_CPU_SIMD_H
#define CD_MODEL_CPU_SIMD_H

#include <math.h>
#include <string.h>

#include "model/cpu/device.h"

#ifdef CD_FOR_AVX2
#include <immintrin.h>
#endif

enum { CD_CHUNK_PIXELS = 1024 }; /* sums are made chunk by chunk, so they do not depend on the threads */

typedef float f32x8 __attribute__((vector_size(32), aligned(4), may_alias));
typedef int32_t i32x8 __attribute__((vector_size(32), aligned(4)));

static inline f32x8 splat(float value)
{
    return (f32x8){value, value, value, value, value, value, value, value};
}

static inline f32x8 choose(i32x8 condition, f32x8 yes, f32x8 no)
{
    return (f32x8)(((i32x8)yes & condition) | ((i32x8)no & ~condition));
}

static inline f32x8 only_where(i32x8 condition, f32x8 value)
{
    return (f32x8)((i32x8)value & condition);
}

static inline f32x8 magnitude(f32x8 value)
{
    return (f32x8)((i32x8)value & INT32_MAX);
}

static inline float sum_of(f32x8 v)
{
    return ((v[0] + v[4]) + (v[1] + v[5])) + ((v[2] + v[6]) + (v[3] + v[7]));
}

/* The first two give `b` if either is NaN, so pass the data second to let NaN through. */
#ifdef CD_FOR_AVX2
#define larger(a, b) ((f32x8)_mm256_max_ps(a, b))
#define smaller(a, b) ((f32x8)_mm256_min_ps(a, b))
#define root(value) ((f32x8)_mm256_sqrt_ps(value))
#define lane_bits(condition) ((unsigned)_mm256_movemask_ps((__m256)(condition)))
#else
static inline f32x8 larger(f32x8 a, f32x8 b)
{
    return choose(a > b, a, b);
}

static inline f32x8 smaller(f32x8 a, f32x8 b)
{
    return choose(a < b, a, b);
}

static inline f32x8 root(f32x8 value)
{
    for (int i = 0; i < 8; i++)
        value[i] = sqrtf(value[i]);
    return value;
}

static inline unsigned lane_bits(i32x8 condition)
{
    unsigned bits = 0;
    for (int i = 0; i < 8; i++)
        bits |= (unsigned)(condition[i] & 1) << i;
    return bits;
}
#endif

/* Within 3e-7 of its value. Logits stop at 30 either way, so that squares of the result are not denormal. */
static inline f32x8 sigmoid(f32x8 logit)
{
    const float rounder = 12582912; /* 1.5 * 2^23: adding it leaves a whole number in the low bits */
    f32x8 x = larger(splat(-30), smaller(splat(30), -logit));
    f32x8 shifted = x * 1.44269504F + rounder; /* e^x = 2^whole e^r */
    f32x8 whole = shifted - rounder;
    f32x8 r = x - whole * 0.693359375F + whole * 2.12194440e-4F; /* ln 2, in two parts */
    f32x8 series =
        1 + r * (1 + r * (1.0F / 2 + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720))))));
    return 1 / (1 + series * (f32x8)((((i32x8)shifted + 127) & 255) << 23));
}

static inline f32x8 *vectors_in(cd_tensor tensor)
{
    return (f32x8 *)tensor.data;
}

static inline size_t vector_count(cd_tensor tensor)
{
    return cd_tensor_elements(tensor) / CD_BLOCK;
}

/* Plane `number` of a tensor, counting over images and blocks. */
static inline f32x8 *plane_of(cd_tensor tensor, int number)
{
    return (f32x8 *)tensor.data + (size_t)number * cd_tensor_pixels(tensor);
}

static inline int plane_count(cd_tensor tensor)
{
    return tensor.batch * cd_blocks(tensor.channels);
}

#endif
