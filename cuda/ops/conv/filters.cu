/* What convolutions need besides cuDNN: filters in its layout and precision, biases, and depthwise filters.
 */
#include "column_sums.cuh"
#include "ops/conv/filters.h"

/* Where a packed element lies among the weights, which are [outputs, inputs, height, width]. */
static __device__ int weight_at(const cd_tensor &filters, int outputs, place at, int lane)
{
    int input = at.block * CD_BLOCK + lane;
    return at.image < outputs && input < filters.channels
               ? ((at.image * filters.channels + input) * filters.height + at.y) * filters.width + at.x
               : (int)CD_NONE;
}

static __global__ void pack_filters(const float *weights, cd_tensor filters, int outputs)
{
    FOR_EACH (i, vectors_of(filters)) {
        place at = place_of(filters, i);
        float8 values;
        FOR_LANES (lane) {
            int weight = weight_at(filters, outputs, at, lane);
            values.at[lane] = weight == CD_NONE ? 0 : weights[weight];
        }
        store(filters, i, values);
    }
}

static __global__ void unpack_gradient(float *gradients, cd_tensor packed, int outputs)
{
    FOR_EACH (i, vectors_of(packed)) {
        place at = place_of(packed, i);
        float8 values = load(packed, i);
        FOR_LANES (lane) {
            int weight = weight_at(packed, outputs, at, lane);
            if (weight != CD_NONE)
                gradients[weight] += values.at[lane];
        }
    }
}

void cd_cuda_pack_filters(cd_device *device, const cd_call *call, cd_tensor filters)
{
    LAUNCH_FOR_EACH(device, pack_filters, vectors_of(filters), call->parameters[CD_CONV_WEIGHT], filters,
                    call->out.channels);
}

void cd_cuda_add_filter_gradient(cd_device *device, const cd_call *call, cd_tensor gradient)
{
    LAUNCH_FOR_EACH(device, unpack_gradient, vectors_of(gradient), call->parameter_gradients[CD_CONV_WEIGHT],
                    gradient, call->out_gradient.channels);
}

/* ---- Biases ---- */

static __global__ void add_bias(cd_tensor out, const float *bias)
{
    FOR_EACH (i, vectors_of(out)) {
        float8 values = load(out, i);
        float8 shift = load(bias, i % cd_blocks(out.channels));
        FOR_LANES (lane)
            values.at[lane] += shift.at[lane];
        store(out, i, values);
    }
}

static __global__ void sum_pixels(column_sums plan, cd_tensor tensor)
{
    sum_columns<1>(plan, [&](int row, int block, float8 *sums) {
        float8 values = load(tensor, row * plan.blocks + block);
        FOR_LANES (lane)
            sums->at[lane] += values.at[lane];
    });
}

/* `gradients` is [channels, series]. */
static __global__ void add_totals(column_sums plan, float *gradients, int channels)
{
    float total = column_total(plan, blockIdx.y);
    if (leads_warp() && warps_channel() < channels)
        gradients[warps_channel() * gridDim.y + blockIdx.y] += total;
}

void cd_cuda_bias_forward(cd_device *device, const cd_call *call)
{
    LAUNCH_FOR_EACH(device, add_bias, vectors_of(call->out), call->out, call->parameters[CD_CONV_BIAS]);
}

void cd_cuda_bias_backward(cd_device *device, const cd_call *call)
{
    column_sums plan = plan_sums(device, call->out_gradient);
    LAUNCH(device, sum_pixels, plan.grid(), THREADS, plan, call->out_gradient);
    LAUNCH(device, add_totals, plan.total_grid(), THREADS, plan, call->parameter_gradients[CD_CONV_BIAS],
           call->out_gradient.channels);
}

/* ---- Depthwise convolutions ---- */

enum { SIDE = CD_DEPTHWISE_SIDE, REACH = SIDE / 2 };

static __device__ bool lies_in(const cd_tensor &tensor, place at)
{
    return at.y >= 0 && at.y < tensor.height && at.x >= 0 && at.x < tensor.width;
}

/* With a `direction` of -1, it is the gradient by the input. */
static __global__ void convolve_depthwise(cd_tensor from, cd_tensor filters, cd_tensor to, int direction)
{
    FOR_EACH (i, vectors_of(to)) {
        place at = place_of(to, i);
        float8 sum = {};
        for (int y = 0; y < SIDE; y++) {
            for (int x = 0; x < SIDE; x++) {
                place near = {at.image, at.y + direction * (y - REACH), at.x + direction * (x - REACH),
                              at.block};
                if (!lies_in(from, near))
                    continue;
                float8 values = load(from, index_of(from, near));
                float8 weights = load(filters, index_of(filters, {0, y, x, at.block}));
                FOR_LANES (lane)
                    sum.at[lane] += values.at[lane] * weights.at[lane];
            }
        }
        store(to, i, sum);
    }
}

/* d filter[c, ky, kx] = sum over pixels of d out[y, x, c] in[y + ky - 2, x + kx - 2, c]; the grid's z is ky.
 */
static __global__ void sum_taps(column_sums plan, cd_tensor in, cd_tensor out_gradient)
{
    sum_columns<SIDE>(plan, [&](int row, int block, float8 *sums) {
        place at = place_of(in, row * plan.blocks + block);
        float8 gradient = load(out_gradient, row * plan.blocks + block);
#pragma unroll
        for (int x = 0; x < SIDE; x++) {
            place near = {at.image, at.y + (int)blockIdx.z - REACH, at.x + x - REACH, block};
            if (!lies_in(in, near))
                continue;
            float8 values = load(in, index_of(in, near));
            FOR_LANES (lane)
                sums[x].at[lane] += values.at[lane] * gradient.at[lane];
        }
    });
}

void cd_cuda_depthwise_forward(cd_device *device, const cd_call *call, cd_tensor filters)
{
    LAUNCH_FOR_EACH(device, convolve_depthwise, vectors_of(call->out), call->in[0], filters, call->out, 1);
}

void cd_cuda_depthwise_backward(cd_device *device, const cd_call *call, cd_tensor filters)
{
    cd_tensor in = call->in[0];
    column_sums plan = plan_sums(device, in);
    plan.groups = SIDE;
    if (!call->node->frozen) {
        LAUNCH(device, sum_taps, plan.grid(), THREADS, plan, in, call->out_gradient);
        LAUNCH(device, add_totals, plan.total_grid(SIDE * SIDE), THREADS, plan,
               call->parameter_gradients[CD_CONV_WEIGHT], in.channels);
    }
    if (call->in_gradient[0].data)
        LAUNCH_FOR_EACH(device, convolve_depthwise, vectors_of(in), call->out_gradient, filters,
                        call->in_gradient[0], -1);
}
