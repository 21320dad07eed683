/* The small network that gives a prior's mask logits; model/ops/rtmdet/head.h has its formula. A thread takes
 * a quad, which is four cells side by side, so that each weight that it loads serves four FMAs. The widths of
 * maps and windows are whole quads. */
#ifndef CD_CUDA_OPS_RTMDET_MASK_NETWORK_CUH
#define CD_CUDA_OPS_RTMDET_MASK_NETWORK_CUH

#include "ops/rtmdet/head.cuh"

enum { QUAD = 4 };
static_assert(CD_WINDOW_WIDTH_STEP % QUAD == 0, "a window's rows are whole quads");
static_assert(CD_HIDDEN == (int)CD_BLOCK && CD_PROTOTYPES == (int)CD_BLOCK, "a layer's values are a float8");

#define UNROLLED_FOR(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

struct __align__(16) four
{
    float at[4];
};

/* Of cells that lie side by side. */
template <int CELLS> struct cell_channels {
    float8 cell[CELLS];
};

/* The network's first two inputs. */
template <int CELLS> struct cell_coordinates {
    float x[CELLS], y;
};

struct __align__(16) mask_kernel
{
    float at[CD_KERNEL_FLOATS];
};

/* The whole block loads a prior's dynamic weights into shared memory, once it is done with the last ones. */
static inline __device__ void share_kernel(const cd_head &head, int image, cd_prior prior,
                                           mask_kernel &kernel)
{
    __syncthreads();
    for (int k = threadIdx.x; k < CD_KERNEL_FLOATS; k += blockDim.x)
        kernel.at[k] = element(head.kernels[prior.level], prior_row(head, image, prior), k);
    __syncthreads();
}

/* The first cell is (x, y). */
template <int CELLS>
__device__ __forceinline__ cell_coordinates<CELLS> coordinates_of(cd_prior prior, int mask_stride, int x,
                                                                  int y)
{
    float per_unit = 1.0F / (8 * CD_FINEST_STRIDE) / (float)(1 << prior.level);
    cell_coordinates<CELLS> from_prior;
    UNROLLED_FOR (c, CELLS)
        from_prior.x[c] = (prior.x - (float)((x + c) * mask_stride)) * per_unit;
    from_prior.y = (prior.y - (float)(y * mask_stride)) * per_unit;
    return from_prior;
}

/* One instruction, as fmaxf is, but it keeps a GPU's NaN, whose sign bit is clear. */
__device__ __forceinline__ float relu(float value)
{
    return __uint_as_float(max((int)__float_as_uint(value), 0));
}

template <int CELLS>
__device__ __forceinline__ cell_channels<CELLS> first_layer(const mask_kernel &kernel,
                                                            const cell_coordinates<CELLS> &from_prior,
                                                            const cell_channels<CELLS> &features)
{
    cell_channels<CELLS> out;
    UNROLLED_FOR (o, CD_HIDDEN) {
        const float *weights = kernel.at + CD_WEIGHTS_1 + o * CD_MASK_INPUTS;
        float of_row = kernel.at[CD_BIASES_1 + o] + weights[1] * from_prior.y;
        UNROLLED_FOR (c, CELLS) {
            float sum = of_row + weights[0] * from_prior.x[c];
            UNROLLED_FOR (i, CD_PROTOTYPES)
                sum += weights[2 + i] * features.cell[c].at[i];
            out.cell[c].at[o] = relu(sum);
        }
    }
    return out;
}

template <int CELLS>
__device__ __forceinline__ cell_channels<CELLS> second_layer(const mask_kernel &kernel,
                                                             const cell_channels<CELLS> &first)
{
    cell_channels<CELLS> out;
    UNROLLED_FOR (o, CD_HIDDEN) {
        UNROLLED_FOR (c, CELLS) {
            float sum = kernel.at[CD_BIASES_2 + o];
            UNROLLED_FOR (i, CD_HIDDEN)
                sum += kernel.at[CD_WEIGHTS_2 + o * CD_HIDDEN + i] * first.cell[c].at[i];
            out.cell[c].at[o] = relu(sum);
        }
    }
    return out;
}

__device__ __forceinline__ four mask_logits(const mask_kernel &kernel,
                                            const cell_coordinates<QUAD> &from_prior,
                                            const cell_channels<QUAD> &features)
{
    cell_channels<QUAD> second = second_layer(kernel, first_layer(kernel, from_prior, features));
    four logits;
    UNROLLED_FOR (c, QUAD) {
        logits.at[c] = kernel.at[CD_BIAS_3];
        UNROLLED_FOR (i, CD_HIDDEN)
            logits.at[c] += kernel.at[CD_WEIGHTS_3 + i] * second.cell[c].at[i];
    }
    return logits;
}

#endif
