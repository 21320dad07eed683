/* CD_LANES floats at a time, in the compiler's generic vectors. A file that includes this has each twin
 * compiled with its own instructions, and with fused multiply-adds. */
#ifndef CD_MODEL_CPU_SIMD_H
#define CD_MODEL_CPU_SIMD_H

#include <math.h>
#include <omp.h>
#include <string.h>

#include "model/cpu/device.h"

#if CD_LANES > 4
#include <immintrin.h>
#endif

#define ALWAYS_INLINE inline __attribute__((always_inline))

typedef float f32v __attribute__((vector_size(4 * CD_LANES), aligned(4), may_alias));
typedef int32_t i32v __attribute__((vector_size(4 * CD_LANES), aligned(4)));
typedef uint32_t u32v __attribute__((vector_size(4 * CD_LANES), aligned(4)));

static inline f32v splat(float value)
{
    return value - (f32v){0}; /* subtracting zero changes no float, so only the broadcast remains */
}

static inline f32v choose(i32v condition, f32v yes, f32v no)
{
    return (f32v)(((i32v)yes & condition) | ((i32v)no & ~condition));
}

static inline f32v only_where(i32v condition, f32v value)
{
    return (f32v)((i32v)value & condition);
}

static inline f32v magnitude(f32v value)
{
    return (f32v)((i32v)value & INT32_MAX);
}

/* `larger` and `smaller` give `b` if either is NaN, so pass the data second to let NaN through. */
#if CD_LANES == 16
#define larger(a, b) ((f32v)_mm512_max_ps(a, b))
#define smaller(a, b) ((f32v)_mm512_min_ps(a, b))
#define root(value) ((f32v)_mm512_sqrt_ps(value))
#define lane_bits(condition) ((unsigned)_mm512_movepi32_mask((__m512i)(condition)))
#elif CD_LANES == 8
#define larger(a, b) ((f32v)_mm256_max_ps(a, b))
#define smaller(a, b) ((f32v)_mm256_min_ps(a, b))
#define root(value) ((f32v)_mm256_sqrt_ps(value))
#define lane_bits(condition) ((unsigned)_mm256_movemask_ps((__m256)(condition)))
#else
static inline f32v larger(f32v a, f32v b)
{
    return choose(a > b, a, b);
}

static inline f32v smaller(f32v a, f32v b)
{
    return choose(a < b, a, b);
}

static inline f32v root(f32v value)
{
    for (int i = 0; i < CD_LANES; i++)
        value[i] = sqrtf(value[i]);
    return value;
}

static inline unsigned lane_bits(i32v condition)
{
    unsigned bits = 0;
    for (int i = 0; i < CD_LANES; i++)
        bits |= (unsigned)(condition[i] & 1) << i;
    return bits;
}
#endif

static inline float sum_of(f32v value)
{
    typedef float f32x4 __attribute__((vector_size(16)));
    f32x4 sum = {0};
#pragma GCC unroll 4
    for (int i = 0; i < CD_LANES; i += 4)
        sum += (f32x4){value[i], value[i + 1], value[i + 2], value[i + 3]};
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

/* Vectors that a kernel takes together through a long chain of arithmetic. Their steps then overlap, which
 * the processor cannot arrange over so many instructions by itself. */
enum { TOGETHER = 4 };
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is declared here */
#define FOR_EACH(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); i++)

/* 1 + e^-x, the inverse of the sigmoid, within 3e-7 of its value, for up to TOGETHER vectors. Logits stop at
 * 30 either way, so that squares of the sigmoid are not denormal. */
static ALWAYS_INLINE void inverse_sigmoids(const f32v *logits, int count, f32v *inverses)
{
    /* The least-error polynomial for 2^r on [-1/2, 1/2], highest power first. */
    static const float series[] = {0.00132647272F, 0.00967151281F, 0.0555073374F,
                                   0.240222421F,   0.693146978F,   1};
    const float minus_log2_e = -1.44269504F;
    const float rounder = 12582912 + 127; /* adding 1.5 * 2^23 leaves a whole number in the low bits */
    f32v shifted[TOGETHER], rest[TOGETHER], power[TOGETHER]; /* e^-x = 2^whole 2^rest */
    FOR_EACH (i, count) {
        f32v x = larger(splat(-30), smaller(splat(30), logits[i]));
        shifted[i] = x * minus_log2_e + rounder;
        rest[i] = x * minus_log2_e - (shifted[i] - rounder);
        power[i] = splat(series[0]);
    }
#pragma GCC unroll 5
    for (size_t term = 1; term < CP_COUNT(series); term++)
        FOR_EACH (i, count)
            power[i] = power[i] * rest[i] + series[term];
    FOR_EACH (i, count)
        inverses[i] = 1 + power[i] * (f32v)((u32v)shifted[i] << 23);
}

static inline f32v sigmoid(f32v logit)
{
    f32v inverse;
    inverse_sigmoids(&logit, 1, &inverse);
    return 1 / inverse;
}

/* ---- Memory ----
 *
 * `left` is how many numbers remain in a row, and is a multiple of CD_BLOCK. So only a vector of 16 can reach
 * past a row's end. It then loads zeros there, and stores nothing. */

#if CD_LANES == 16
static inline __mmask16 lanes_within(ptrdiff_t left)
{
    return left < CD_LANES ? 0xff : 0xffff;
}

static inline f32v load_floats(const float *from, ptrdiff_t left)
{
    return _mm512_maskz_loadu_ps(lanes_within(left), from);
}

static inline void store_floats(float *to, ptrdiff_t left, f32v value)
{
    _mm512_mask_storeu_ps(to, lanes_within(left), value);
}

static inline f32v within_row(f32v value, ptrdiff_t left)
{
    return _mm512_maskz_mov_ps(lanes_within(left), value);
}
#else
static inline f32v load_floats(const float *from, ptrdiff_t left)
{
    (void)left;
    return *(const f32v *)from;
}

static inline void store_floats(float *to, ptrdiff_t left, f32v value)
{
    (void)left;
    *(f32v *)to = value;
}

static inline f32v within_row(f32v value, ptrdiff_t left)
{
    (void)left;
    return value;
}
#endif

static inline void add_floats(float *to, ptrdiff_t left, f32v value)
{
    store_floats(to, left, load_floats(to, left) + value);
}

/* An element is one number of a feature map. Kernels compute in float32 whatever its type. */
#ifdef CD_FOR_bfloat16
typedef uint16_t element;

static inline f32v load_elements(const element *from, ptrdiff_t left)
{
    return (f32v)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(lanes_within(left), from)),
                                   16);
}

static inline void store_elements(element *to, ptrdiff_t left, f32v value)
{
    _mm256_mask_storeu_epi16(to, lanes_within(left), (__m256i)_mm512_cvtneps_pbh(value));
}
#else
typedef float element;
#define load_elements load_floats
#define store_elements store_floats
#endif

static inline element *elements_of(cd_tensor map)
{
    return (element *)map.data;
}

/* Kernels that take several pixels together read a map out of order, and the processor's own prefetcher then
 * loses the stream. `map` may be NULL, and `at` past its end. */
static ALWAYS_INLINE void prefetch_elements(const element *map, ptrdiff_t at, ptrdiff_t count)
{
    for (ptrdiff_t i = 0; map && i < count; i += (ptrdiff_t)(64 / sizeof *map))
        __builtin_prefetch(map + at + i);
}

/* The elements from one pixel to the next. */
static inline ptrdiff_t pixel_step(cd_tensor map)
{
    return cd_padded_channels(map.channels);
}

static inline ptrdiff_t batch_pixels(cd_tensor map)
{
    return map.batch * (ptrdiff_t)cd_tensor_pixels(map);
}

/* Pixels are numbered through the batch. */
static inline ptrdiff_t pixel_number(cd_tensor map, int image, int y, int x)
{
    return ((ptrdiff_t)image * map.height + y) * map.width + x;
}

static inline element *pixel_at(cd_tensor map, ptrdiff_t number)
{
    return elements_of(map) + number * pixel_step(map);
}

/* The vectors that hold a pixel's channels, padding included. */
static inline int vectors_for(int channels)
{
    return cp_divide_up(cd_padded_channels(channels), CD_LANES);
}

/* The calling thread's part of a scratch that has `floats_each` for every planned thread. */
static inline float *own_part(float *scratch, size_t floats_each)
{
    return scratch + (size_t)omp_get_thread_num() * floats_each;
}

#endif
