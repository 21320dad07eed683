/* CUDA's device language, for a host C++ compiler. */
#ifndef STAND_IN_CUDA_RUNTIME_H
#define STAND_IN_CUDA_RUNTIME_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "stand_in_hooks.h"

#define __CUDA_ARCH_LIST__ 750, 800, 860, 890, 900

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __grid_constant__
/* One block runs at a time, so one copy serves. The tag lets the library find it in the symbol table. */
#define __shared__ static __attribute__((abi_tag("stand_in_shared")))

struct __align__(16) float4
{
    float x, y, z, w;
};

inline float4 make_float4(float x, float y, float z, float w)
{
    return {x, y, z, w};
}

inline unsigned __float_as_uint(float value)
{
    return __builtin_bit_cast(unsigned, value);
}

inline float __uint_as_float(unsigned bits)
{
    return __builtin_bit_cast(float, bits);
}

/* The C library declares this name but does not export it. */
#define __expf(x) expf(x)

inline float rsqrtf(float value)
{
    return 1 / sqrtf(value);
}

#define STAND_IN_MIN_MAX(Result, A, B) \
    inline Result min(A a, B b)        \
    {                                  \
        Result x = a, y = b;           \
        return x < y ? x : y;          \
    }                                  \
    inline Result max(A a, B b)        \
    {                                  \
        Result x = a, y = b;           \
        return x > y ? x : y;          \
    }
#define STAND_IN_INTEGER_MIN_MAX(T)                      \
    STAND_IN_MIN_MAX(T, T, T)                            \
    STAND_IN_MIN_MAX(unsigned T, unsigned T, unsigned T) \
    STAND_IN_MIN_MAX(unsigned T, T, unsigned T)          \
    STAND_IN_MIN_MAX(unsigned T, unsigned T, T)
#define STAND_IN_REAL_MIN_MAX(Result, A, B) \
    inline Result min(A a, B b)             \
    {                                       \
        return fmin(Result(a), Result(b));  \
    }                                       \
    inline Result max(A a, B b)             \
    {                                       \
        return fmax(Result(a), Result(b));  \
    }

STAND_IN_INTEGER_MIN_MAX(int)
STAND_IN_INTEGER_MIN_MAX(long)
STAND_IN_INTEGER_MIN_MAX(long long)
STAND_IN_REAL_MIN_MAX(float, float, float)
STAND_IN_REAL_MIN_MAX(double, double, double)
STAND_IN_REAL_MIN_MAX(double, float, double)
STAND_IN_REAL_MIN_MAX(double, double, float)

/* Threads take turns only at barriers and shuffles, so plain updates are atomic. */
inline unsigned atomicAdd(unsigned *address, unsigned value)
{
    return std::exchange(*address, *address + value);
}

inline int atomicAdd(int *address, int value)
{
    return std::exchange(*address, int(unsigned(*address) + unsigned(value)));
}

inline unsigned long long atomicAdd(unsigned long long *address, unsigned long long value)
{
    return std::exchange(*address, *address + value);
}

inline int atomicCAS(int *address, int expected, int value)
{
    return std::exchange(*address, *address == expected ? value : *address);
}

inline int atomicMax(int *address, int value)
{
    return std::exchange(*address, max(*address, value));
}

inline unsigned long long atomicMax(unsigned long long *address, unsigned long long value)
{
    return std::exchange(*address, max(*address, value));
}

inline unsigned atomicSub(unsigned *address, unsigned value)
{
    return std::exchange(*address, *address - value);
}

inline unsigned atomicInc(unsigned *address, unsigned last)
{
    return std::exchange(*address, *address >= last ? 0 : *address + 1);
}

inline void __threadfence()
{
}

/* One block runs at a time, which a GPU may do too, so a block that waits would wait for ever. */
inline void __nanosleep(unsigned)
{
    fputs("stand-in: a block waits for one that has not started\n", stderr);
    abort();
}

#define STAND_IN_CALLER const char *file = __builtin_FILE(), int line = __builtin_LINE()

inline void __syncthreads(STAND_IN_CALLER)
{
    stand_in_barrier(0, {file, line});
}

inline int __syncthreads_or(int vote, STAND_IN_CALLER)
{
    return stand_in_barrier(vote, {file, line});
}

inline unsigned stand_in_lane()
{
    return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % STAND_IN_WARP;
}

template <typename T> T stand_in_exchange(unsigned mask, T value, unsigned source_lane, stand_in_site site)
{
    static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
    using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    return __builtin_bit_cast(
        T, Bits(stand_in_shuffle(mask, __builtin_bit_cast(Bits, value), source_lane, site)));
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int flip, int width = STAND_IN_WARP, STAND_IN_CALLER)
{
    unsigned lane = stand_in_lane(), source = lane ^ unsigned(flip) % STAND_IN_WARP;
    return stand_in_exchange(mask, value, source > (lane | unsigned(width - 1)) ? lane : source,
                             {file, line});
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = STAND_IN_WARP, STAND_IN_CALLER)
{
    unsigned lane = stand_in_lane();
    return stand_in_exchange(mask, value, lane % unsigned(width) < delta ? lane : lane - delta, {file, line});
}

template <typename T> T __shfl_sync(unsigned mask, T value, int source_lane, STAND_IN_CALLER)
{
    return stand_in_exchange(mask, value, unsigned(source_lane) % STAND_IN_WARP, {file, line});
}

inline void __syncwarp(unsigned mask = ~0U, STAND_IN_CALLER)
{
    stand_in_shuffle(mask, 0, stand_in_lane(), {file, line});
}

inline int __any_sync(unsigned mask, int vote, STAND_IN_CALLER)
{
    return stand_in_shuffle(mask, vote != 0, STAND_IN_ANY_LANE, {file, line}) != 0;
}

/* Padding is cleared, as a stale pointer in it would be taken for an argument. Except in a union, GCC before
 * 12.5 clears the wrong bytes after a long array of structs. */
template <typename T> stand_in_argument stand_in_describe(T &value)
{
    static_assert(std::is_trivially_copyable_v<T>, "kernel arguments are copied byte by byte");
#if __has_builtin(__builtin_clear_padding)
    union {
        T value;
    } cleared = {value};
    __builtin_clear_padding(&cleared);
    memcpy(static_cast<void *>(&value), &cleared, sizeof value);
#endif
    return {&value, sizeof(T), alignof(T), std::is_pointer_v<T>};
}

template <typename... Parameters, typename... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               Arguments &&...arguments)
{
    return [&](Parameters... values) {
        auto closure = [kernel, values...] { kernel(values...); };
        const stand_in_argument described[] = {stand_in_describe(values)..., {}};
        using Closure = decltype(closure);
        static_assert(alignof(Closure) <= alignof(max_align_t));
        auto invoke = [](const void *copy) { (*static_cast<const Closure *>(copy))(); };
        stand_in_kernel_call call = {reinterpret_cast<const void *>(kernel),
                                     invoke,
                                     &closure,
                                     sizeof closure,
                                     described,
                                     sizeof...(values)};
        return stand_in_launch(config, &call);
    }(std::forward<Arguments>(arguments)...);
}

#endif
