/* model/ops/weighted_sum.h has the formulas. The number of inputs is a template's argument, which keeps the
 * arrays in registers. */
#include "block_order.cuh"
#include "model/ops/weighted_sum.h"
#include "reduce.cuh"

struct sum_problem {
    cd_tensor in[CD_MOST_SUMMANDS], out;
    const float *weights;
};

struct sum_gradients {
    cd_tensor in[CD_MOST_SUMMANDS], out;
    unsigned accumulated_inputs;
    float *weights;  /* NULL if they are frozen */
    double *partial; /* [input, block] */
    unsigned *arrivals;
};

#define FOR_INPUTS(input) _Pragma("unroll") for (int input = 0; input < INPUTS; input++)

/* Returns the sum before the SiLU, and leaves its inputs in `values`. */
template <int INPUTS>
static __device__ float8 sum_at(const sum_problem &p, const cd_shares &shares, int index, float8 *values)
{
    float8 sum = {};
    FOR_INPUTS (input) {
        values[input] = load(p.in[input], index);
        FOR_LANES (lane)
            sum.at[lane] += shares.of_input[input] * values[input].at[lane];
    }
    return sum;
}

template <int INPUTS> static __global__ void weighted_sum_forward(sum_problem p)
{
    cd_shares shares = cd_shares_of(p.weights, INPUTS);
    FOR_EACH (i, vectors_of(p.out)) {
        float8 values[INPUTS];
        float8 sum = sum_at<INPUTS>(p, shares, i, values);
        FOR_LANES (lane)
            sum.at[lane] *= sigmoid(sum.at[lane]);
        store(p.out, i, sum);
    }
}

/* The last block to finish adds up all the blocks' products, in their order. */
template <int INPUTS>
static __device__ void add_weight_gradients(const sum_problem &p, const sum_gradients &d,
                                            const float *products)
{
    FOR_INPUTS (input) {
        double of_block = block_sum((double)products[input]);
        if (threadIdx.x == 0)
            d.partial[input * gridDim.x + blockIdx.x] = of_block;
    }
    if (!arrives_last(d.arrivals, gridDim.x))
        return;
    double totals[INPUTS];
    FOR_INPUTS (input)
        totals[input] = block_sum_of(d.partial + input * gridDim.x, gridDim.x);
    if (threadIdx.x == 0)
        cd_add_share_gradients(p.weights, INPUTS, totals, d.weights);
}

template <int INPUTS> static __global__ void weighted_sum_backward(sum_problem p, sum_gradients d)
{
    cd_shares shares = cd_shares_of(p.weights, INPUTS);
    float products[INPUTS] = {};
    FOR_EACH (i, vectors_of(d.out)) {
        float8 values[INPUTS];
        float8 sum = sum_at<INPUTS>(p, shares, i, values);
        float8 gradient = load(d.out, i);
        FOR_LANES (lane) {
            float gate = sigmoid(sum.at[lane]);
            gradient.at[lane] *= gate * (1 + sum.at[lane] * (1 - gate));
        }
        FOR_INPUTS (input) {
            float8 of_input;
            FOR_LANES (lane) {
                products[input] += gradient.at[lane] * values[input].at[lane];
                of_input.at[lane] = shares.of_input[input] * gradient.at[lane];
            }
            store_gradient(d.in[input], i, of_input, d.accumulated_inputs >> input & 1);
        }
    }
    if (d.weights)
        add_weight_gradients<INPUTS>(p, d, products);
}

static sum_problem problem_of(const cd_call *call)
{
    sum_problem p = {};
    memcpy(p.in, call->in, sizeof p.in);
    p.out = call->out;
    p.weights = call->parameters[0];
    return p;
}

static_assert(CD_MOST_SUMMANDS == 3, "each number of inputs needs its launches");

static void forward(cd_device *device, const cd_call *call)
{
    if (call->node->input_count == 2)
        LAUNCH_FOR_EACH(device, weighted_sum_forward<2>, vectors_of(call->out), problem_of(call));
    else
        LAUNCH_FOR_EACH(device, weighted_sum_forward<3>, vectors_of(call->out), problem_of(call));
}

static void backward(cd_device *device, const cd_call *call)
{
    sum_gradients d = {};
    memcpy(d.in, call->in_gradient, sizeof d.in);
    d.out = call->out_gradient;
    d.accumulated_inputs = call->accumulated_inputs;
    d.weights = call->parameter_gradients[0];
    d.partial = (double *)device->layout.scratch;
    d.arrivals = device->layout.counters->arrivals;
    int parts = blocks_for_sum(device, vectors_of(d.out));
    if (call->node->input_count == 2)
        LAUNCH(device, weighted_sum_backward<2>, parts, THREADS, problem_of(call), d);
    else
        LAUNCH(device, weighted_sum_backward<3>, parts, THREADS, problem_of(call), d);
}

const cd_kernel cd_cuda_weighted_sum = {
    .operation = "weighted_sum", .forward = forward, .backward = backward, .accumulates = true};
