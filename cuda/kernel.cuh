/* What every kernel uses: launching, and reading tensors of any precision as float32. */
#ifndef CD_CUDA_KERNEL_CUH
#define CD_CUDA_KERNEL_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <math.h>

#include "device.h"

enum { THREADS = 256, MOST_THREADS = 1024, WARP = 32 };

/* An argument that is indexed at run time; without this, each thread would make its own copy. */
#define IN_PLACE const __grid_constant__

/* For a kernel of THREADS that would otherwise spill a few registers in order to fit more blocks at once. */
#define WITH_SPARE_REGISTERS __launch_bounds__(THREADS, 2)

template <typename... Parameters, typename... Arguments>
void launch(cd_device *device, const char *name, void (*kernel)(Parameters...), dim3 grid, int threads,
            Arguments... arguments)
{
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = dim3(threads);
    config.stream = device->stream;
    if (cd_issuing(device))
        cd_cuda_ok(device, cudaLaunchKernelEx(&config, kernel, arguments...), name);
}

#define LAUNCH(device, kernel, grid, threads, ...) \
    launch(device, "the kernel " #kernel, kernel, grid, threads, __VA_ARGS__)

/* For a kernel that loops with FOR_EACH: enough blocks to fill the GPU. */
inline int blocks_for(const cd_device *device, size_t count)
{
    return (int)CP_CLAMP((count + THREADS - 1) / THREADS, 1, 8 * (size_t)device->multiprocessors);
}

/* The same, where each block leaves a partial sum: the plan has room for CD_GPU_PARTS of those. */
inline int blocks_for_sum(const cd_device *device, size_t count)
{
    return CP_MIN(blocks_for(device, count), (int)CD_GPU_PARTS);
}

#define LAUNCH_FOR_EACH(device, kernel, count, ...) \
    LAUNCH(device, kernel, blocks_for(device, count), THREADS, __VA_ARGS__)

#define FOR_EACH(i, count) \
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += gridDim.x * blockDim.x)

/* Eight channels of one pixel: the unit in which tensors are read and written. */
template <typename T> struct __align__(16) eight
{
    T at[CD_BLOCK];
};
typedef eight<float> float8;

#define FOR_LANES(lane) for (int lane = 0; lane < CD_BLOCK; lane++)

inline __host__ __device__ int rows_of(const cd_tensor &tensor)
{
    return tensor.batch * tensor.height * tensor.width;
}

inline __host__ __device__ int vectors_of(const cd_tensor &tensor)
{
    return rows_of(tensor) * cd_blocks(tensor.channels);
}

template <typename To, typename From> __device__ __forceinline__ eight<To> convert(const eight<From> from)
{
    eight<To> to;
    FOR_LANES (lane)
        to.at[lane] = To(float(from.at[lane]));
    return to;
}

/* Parameters and statistics are padded as channels are. */
__device__ __forceinline__ float8 load(const float *floats, int index)
{
    return ((const float8 *)floats)[index];
}

/* The kernels are memory-bound, so this uniform branch is cheaper than compiling each for three types. */
__device__ __forceinline__ float8 load(const cd_tensor &tensor, int index)
{
    if (tensor.precision == CD_BFLOAT16)
        return convert<float>(((const eight<__nv_bfloat16> *)tensor.data)[index]);
    if (tensor.precision == CD_FLOAT16)
        return convert<float>(((const eight<__half> *)tensor.data)[index]);
    return load(tensor.data, index);
}

__device__ __forceinline__ void store(const cd_tensor &tensor, int index, const float8 &values)
{
    if (tensor.precision == CD_BFLOAT16)
        ((eight<__nv_bfloat16> *)tensor.data)[index] = convert<__nv_bfloat16>(values);
    else if (tensor.precision == CD_FLOAT16)
        ((eight<__half> *)tensor.data)[index] = convert<__half>(values);
    else
        ((float8 *)tensor.data)[index] = values;
}

/* For the gradient of an input, which may already hold that of the input's other readers. */
__device__ __forceinline__ void store_gradient(const cd_tensor &tensor, int index, float8 values,
                                               bool accumulates)
{
    if (accumulates) {
        float8 earlier = load(tensor, index);
        FOR_LANES (lane)
            values.at[lane] += earlier.at[lane];
    }
    store(tensor, index, values);
}

__device__ __forceinline__ int row_at(const cd_tensor &tensor, int image, int pixel)
{
    return image * tensor.height * tensor.width + pixel;
}

__device__ __forceinline__ float element(const cd_tensor &tensor, int row, int channel)
{
    int index = row * cd_blocks(tensor.channels) * CD_BLOCK + channel;
    return tensor.precision == CD_BFLOAT16  ? float(((const __nv_bfloat16 *)tensor.data)[index])
           : tensor.precision == CD_FLOAT16 ? float(((const __half *)tensor.data)[index])
                                            : tensor.data[index];
}

__device__ __forceinline__ void set_element(const cd_tensor &tensor, int row, int channel, float value)
{
    int index = row * cd_blocks(tensor.channels) * CD_BLOCK + channel;
    if (tensor.precision == CD_BFLOAT16)
        ((__nv_bfloat16 *)tensor.data)[index] = __nv_bfloat16(value);
    else if (tensor.precision == CD_FLOAT16)
        ((__half *)tensor.data)[index] = __half(value);
    else
        tensor.data[index] = value;
}

/* Where a vector lies. */
struct place {
    int image, y, x, block;
};

__device__ __forceinline__ place place_of(const cd_tensor &tensor, int index)
{
    int blocks = cd_blocks(tensor.channels);
    int row = index / blocks;
    int line = row / tensor.width;
    return {line / tensor.height, line % tensor.height, row % tensor.width, index % blocks};
}

__device__ __forceinline__ int index_of(const cd_tensor &tensor, place at)
{
    return row_at(tensor, at.image, at.y * tensor.width + at.x) * cd_blocks(tensor.channels) + at.block;
}

__device__ __forceinline__ float sigmoid(float logit)
{
    return 1 / (1 + __expf(-logit));
}

#endif
