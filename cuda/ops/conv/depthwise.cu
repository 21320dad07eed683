/* out[n, y, x, c] = the sum over ky, kx of filter[c, ky, kx] in[n, y + ky - p, x + kx - p, c], p = SIDE / 2
 */
#include "column_sums.cuh"
#include "ops/conv/parts.h"

static __device__ bool lies_in(const cd_tensor &tensor, place at)
{
    return at.y >= 0 && at.y < tensor.height && at.x >= 0 && at.x < tensor.width;
}

/* With a `direction` of -1, it gives the input's gradient. */
template <int SIDE>
static __device__ float8 convolve_at(const cd_tensor &from, const cd_tensor &filters, int index,
                                     int direction)
{
    place at = place_of(from, index);
    float8 sum = {};
    for (int y = 0; y < SIDE; y++) {
        for (int x = 0; x < SIDE; x++) {
            place near = {at.image, at.y + direction * (y - SIDE / 2), at.x + direction * (x - SIDE / 2),
                          at.block};
            if (!lies_in(from, near))
                continue;
            float8 values = load(from, index_of(from, near));
            float8 weights = load(filters, index_of(filters, {0, y, x, at.block}));
            FOR_LANES (lane)
                sum.at[lane] += values.at[lane] * weights.at[lane];
        }
    }
    return sum;
}

template <int SIDE> static __global__ void depthwise_forward(cd_tensor in, cd_tensor filters, cd_tensor out)
{
    FOR_EACH (i, vectors_of(out))
        store(out, i, convolve_at<SIDE>(in, filters, i, 1));
}

struct depthwise_gradients {
    cd_tensor in, filters, out_gradient, in_gradient;
    float *filter_gradient;
    bool accumulates;
};

/* d filter[c, ky, kx] = sum over pixels of d out[y, x, c] in[y + ky - p, x + kx - p, c]; the group is ky. */
template <int SIDE>
static __device__ void add_filter_gradient(const column_sums &plan, const depthwise_gradients &p)
{
    column_task task = task_of(plan, blockIdx.x);
    auto add = [&](int row, float8 *sums) {
        int index = row * plan.blocks + task.block;
        place at = place_of(p.in, index);
        float8 gradient = load(p.out_gradient, index);
#pragma unroll
        for (int x = 0; x < SIDE; x++) {
            place near = {at.image, at.y + task.group - SIDE / 2, at.x + x - SIDE / 2, task.block};
            if (!lies_in(p.in, near))
                continue;
            float8 values = load(p.in, index_of(p.in, near));
            FOR_LANES (lane)
                sums[x].at[lane] += values.at[lane] * gradient.at[lane];
        }
    };
    sum_columns<SIDE>(plan, task, add, [&](int c, const float *totals) {
#pragma unroll
        for (int x = 0; x < SIDE; x++)
            if (c < p.in.channels)
                p.filter_gradient[(c * SIDE + task.group) * SIDE + x] += totals[x];
    });
}

/* The first `filter_blocks` blocks take the filters' gradient, and the rest the input's. */
template <int SIDE>
static __global__ void depthwise_backward(column_sums plan, depthwise_gradients p, int filter_blocks)
{
    if ((int)blockIdx.x < filter_blocks) {
        add_filter_gradient<SIDE>(plan, p);
        return;
    }
    int first = (blockIdx.x - filter_blocks) * THREADS + threadIdx.x;
    int step = (gridDim.x - filter_blocks) * THREADS;
    for (int i = first; i < vectors_of(p.in); i += step)
        store_gradient(p.in_gradient, i, convolve_at<SIDE>(p.out_gradient, p.filters, i, -1), p.accumulates);
}

void cd_cuda_depthwise_forward(cd_device *device, const cd_call *call)
{
    auto depthwise_filter = cd_conv_of(call)->kernel == 3 ? depthwise_forward<3> : depthwise_forward<5>;
    LAUNCH_FOR_EACH(device, depthwise_filter, vectors_of(call->out), call->in[0],
                    cd_cuda_filters(device, call), call->out);
}

void cd_cuda_depthwise_backward(cd_device *device, const cd_call *call)
{
    int side = cd_conv_of(call)->kernel;
    auto depthwise_gradient = side == 3 ? depthwise_backward<3> : depthwise_backward<5>;
    depthwise_gradients p = {};
    p.in = call->in[0];
    p.filters = cd_cuda_filters(device, call);
    p.out_gradient = call->out_gradient;
    p.in_gradient = call->in_gradient[0];
    p.filter_gradient = call->parameter_gradients[CD_CONV_WEIGHT];
    p.accumulates = call->accumulated_inputs != 0;
    column_sums plan = plan_sums(device, rows_of(p.in), p.in.channels, side);
    int filter_blocks = call->node->frozen ? 0 : plan.tasks();
    int input_blocks = p.in_gradient.data ? blocks_for(device, vectors_of(p.in)) : 0;
    if (filter_blocks + input_blocks)
        LAUNCH(device, depthwise_gradient, filter_blocks + input_blocks, THREADS, plan, p, filter_blocks);
}
