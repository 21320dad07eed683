/* Small arithmetic. Sizes saturate at SIZE_MAX, which no allocation or budget can meet. */
#ifndef CP_BASE_NUMBERS_H
#define CP_BASE_NUMBERS_H

#include <stddef.h>
#include <stdint.h>

#define CP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define CP_MAX(a, b) ((a) > (b) ? (a) : (b))
#define CP_CLAMP(value, low, high) CP_MIN(CP_MAX(value, low), high)
#define CP_ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define CP_PI 3.14159265358979323846
#define CP_KIB ((size_t)1 << 10)
#define CP_MIB ((size_t)1 << 20)

/* For functions that CUDA kernels call too. */
#ifdef __CUDACC__
#define CP_ANYWHERE static inline __host__ __device__
#else
#define CP_ANYWHERE static inline
#endif

static inline size_t cp_size_add(size_t a, size_t b)
{
    size_t sum;
    return __builtin_add_overflow(a, b, &sum) ? SIZE_MAX : sum;
}

static inline size_t cp_size_mul(size_t a, size_t b)
{
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

static inline size_t cp_size_align(size_t size, size_t multiple)
{
    return size > SIZE_MAX - multiple ? SIZE_MAX : (size + multiple - 1) / multiple * multiple;
}

/* For a >= 0 and b > 0. */
CP_ANYWHERE int cp_divide_up(int a, int b)
{
    return (a + b - 1) / b;
}

/* floor() without the call into libm that baseline x86-64 would need. The value must fit an int. */
CP_ANYWHERE int cp_floor(double value)
{
    int whole = (int)value;
    return whole - (whole > value);
}

CP_ANYWHERE int cp_ceil(double value)
{
    return -cp_floor(-value);
}

#endif
