/* With s the standardised input, g the gradient before the activation, and means taken over each channel's
 * pixels on all ranks:
 *
 *   d bias = sum g,  d weight = sum g s,  d in = weight / deviation (g - mean g - s mean (g s))
 *
 * The two means are zero for running statistics. */
#include "column_sums.cuh"
#include "model/ops/batch_norm.h"

/* What the kernels take of a call. The gradients of parameters are NULL if they are frozen. */
struct norm_problem {
    cd_tensor in, residual, out;
    cd_tensor in_gradient, residual_gradient, out_gradient;
    float *weight, *bias, *mean, *variance, *weight_gradient, *bias_gradient;
    float *saved; /* the padded channels' means, and then their inverse deviations */
    cd_activation activation;
    int updates;
    bool residual_first, residual_last, batch_statistics;
};

static norm_problem problem_of(const cd_call *call)
{
    const cd_norm_settings *settings = cd_norm_of(call);
    norm_problem p;
    memset(&p, 0, sizeof p);
    p.in = call->in[0];
    p.residual = call->in[1];
    p.out = call->out;
    p.in_gradient = call->in_gradient[0];
    p.residual_gradient = call->in_gradient[1];
    p.out_gradient = call->out_gradient;
    p.weight = call->parameters[CD_NORM_WEIGHT];
    p.bias = call->parameters[CD_NORM_BIAS];
    p.mean = call->parameters[CD_NORM_MEAN];
    p.variance = call->parameters[CD_NORM_VARIANCE];
    p.weight_gradient = call->parameter_gradients[CD_NORM_WEIGHT];
    p.bias_gradient = call->parameter_gradients[CD_NORM_BIAS];
    p.saved = call->saved;
    p.activation = settings->activation;
    p.updates = settings->updates;
    p.residual_first = call->node->input_count == 2 && settings->residual_first;
    p.residual_last = call->node->input_count == 2 && !settings->residual_first;
    p.batch_statistics = call->batch_statistics;
    return p;
}

/* The node's own memory holds the two means of the backward pass, and then what is all-reduced. */
static float *gradient_means(const cd_device *device, const cd_call *call)
{
    return (float *)device->own[call->node_number];
}

/* NULL if nothing is. */
static double *shared_by_ranks(const cd_device *device, const cd_call *call)
{
    if (!call->batch_statistics || !cd_is_distributed(&device->capacity))
        return NULL;
    return (double *)(gradient_means(device, call) + 2 * cd_padded_channels(call->in[0].channels));
}

/* ---- Forward ---- */

/* Moments are taken about one of the channel's own values, so they stay accurate whatever its mean. */
static __device__ int typical_row(const cd_tensor &in)
{
    return in.height / 2 * in.width + in.width / 2;
}

static __global__ void sum_moments(column_sums plan, cd_tensor in)
{
    sum_columns<2>(plan, [&](int row, int block, float8 *sums) {
        float8 values = load(in, row * plan.blocks + block);
        float8 origin = load(in, typical_row(in) * plan.blocks + block);
        FOR_LANES (lane) {
            float deviation = values.at[lane] - origin.at[lane];
            sums[0].at[lane] += deviation;
            sums[1].at[lane] += deviation * deviation;
        }
    });
}

/* For the ranks, which have origins of their own: plain sums, as doubles, and then the count of pixels. */
static __global__ void share_moments(column_sums plan, cd_tensor in, double *shared)
{
    int c = warps_channel();
    int channels = plan.blocks * CD_BLOCK;
    double sum = column_total(plan, 0);
    double squares = column_total(plan, 1);
    if (!leads_warp())
        return;
    double origin = element(in, typical_row(in), c);
    shared[c] = sum + origin * plan.rows;
    shared[channels + c] = squares + origin * (2 * sum + origin * plan.rows);
    if (c == 0)
        shared[2 * channels] = plan.rows;
}

/* `shared` is NULL for a lone process. */
static __global__ void compute_statistics(column_sums plan, norm_problem p, const double *shared)
{
    int c = warps_channel();
    int channels = plan.blocks * CD_BLOCK;
    float count = (float)plan.rows;
    float shift = 0;
    float squares = 0;
    if (p.batch_statistics && !shared) {
        shift = column_total(plan, 0) / count;
        squares = column_total(plan, 1) / count;
    }
    if (!leads_warp())
        return;
    float mean = p.mean[c];
    float variance = p.variance[c];
    bool real = c < p.in.channels;
    if (p.batch_statistics && real) {
        mean = element(p.in, typical_row(p.in), c) + shift;
        variance = squares - shift * shift;
        if (shared) {
            double pixels = shared[2 * channels];
            double precise = shared[c] / pixels;
            count = (float)pixels;
            mean = (float)precise;
            variance = (float)(shared[channels + c] / pixels - precise * precise);
        }
        variance = variance < 0 ? 0 : variance;
        for (int i = 0; i < p.updates; i++) {
            p.mean[c] += CD_NORM_MOMENTUM * (mean - p.mean[c]);
            p.variance[c] += CD_NORM_MOMENTUM * (variance * count / fmaxf(count - 1, 1) - p.variance[c]);
        }
    }
    p.saved[c] = real ? mean : 0;
    p.saved[plan.blocks * CD_BLOCK + c] = real ? 1 / sqrtf(variance + CD_NORM_EPSILON) : 0;
}

struct normed {
    float8 standard, value, scale;
};

static __device__ __forceinline__ normed normalize(const norm_problem &p, int index)
{
    int blocks = cd_blocks(p.in.channels);
    int block = index % blocks;
    float8 in = load(p.in, index);
    float8 mean = load(p.saved, block);
    float8 inverse = load(p.saved, blocks + block);
    float8 gain = load(p.weight, block);
    float8 shift = load(p.bias, block);
    normed n;
    FOR_LANES (lane) {
        n.standard.at[lane] = (in.at[lane] - mean.at[lane]) * inverse.at[lane];
        n.value.at[lane] = n.standard.at[lane] * gain.at[lane] + shift.at[lane];
        n.scale.at[lane] = inverse.at[lane] * gain.at[lane];
    }
    if (p.residual_first) {
        float8 residual = load(p.residual, index);
        FOR_LANES (lane)
            n.value.at[lane] += residual.at[lane];
    }
    return n;
}

static __device__ __forceinline__ float activated(cd_activation activation, float z)
{
    if (activation == CD_SILU)
        return z * sigmoid(z);
    return activation == CD_RELU && z < 0 ? 0 : z;
}

static __global__ void activate(norm_problem p)
{
    FOR_EACH (i, vectors_of(p.out)) {
        float8 z = normalize(p, i).value;
        float8 out = {};
        if (p.residual_last)
            out = load(p.residual, i);
        FOR_LANES (lane)
            out.at[lane] += activated(p.activation, z.at[lane]);
        store(p.out, i, out);
    }
}

static void find_statistics(cd_device *device, const cd_call *call)
{
    column_sums plan = plan_sums(device, call->in[0]);
    double *shared = shared_by_ranks(device, call);
    if (call->batch_statistics)
        LAUNCH(device, sum_moments, plan.grid(), THREADS, plan, call->in[0]);
    if (shared) {
        LAUNCH(device, share_moments, plan.total_grid(), THREADS, plan, call->in[0], shared);
        cd_cuda_all_reduce(device, shared, 2 * plan.blocks * CD_BLOCK + 1, true);
    }
    LAUNCH(device, compute_statistics, plan.total_grid(), THREADS, plan, problem_of(call), shared);
}

static void forward(cd_device *device, const cd_call *call)
{
    if (!call->recomputing)
        find_statistics(device, call);
    LAUNCH_FOR_EACH(device, activate, vectors_of(call->out), problem_of(call));
}

/* ---- Backward ---- */

static __device__ __forceinline__ float slope_of(cd_activation activation, float z)
{
    if (activation != CD_SILU)
        return activation == CD_RELU && z <= 0 ? 0 : 1;
    float gate = sigmoid(z);
    return gate * (1 + z * (1 - gate));
}

/* The gradient before the activation. */
static __device__ __forceinline__ float8 gradient_at(const norm_problem &p, const normed &n, int index)
{
    float8 gradient = load(p.out_gradient, index);
    FOR_LANES (lane)
        gradient.at[lane] *= slope_of(p.activation, n.value.at[lane]);
    return gradient;
}

static __global__ void sum_gradients(column_sums plan, norm_problem p)
{
    sum_columns<2>(plan, [&](int row, int block, float8 *sums) {
        normed n = normalize(p, row * plan.blocks + block);
        float8 gradient = gradient_at(p, n, row * plan.blocks + block);
        FOR_LANES (lane) {
            sums[0].at[lane] += gradient.at[lane];
            sums[1].at[lane] += gradient.at[lane] * n.standard.at[lane];
        }
    });
}

static __global__ void add_parameter_gradients(column_sums plan, norm_problem p, float *means, double *shared)
{
    int c = warps_channel();
    float by_shift = column_total(plan, 0);
    float by_gain = column_total(plan, 1);
    if (!leads_warp())
        return;
    if (p.weight_gradient) {
        p.bias_gradient[c] += by_shift;
        p.weight_gradient[c] += by_gain;
    }
    means[c] = p.batch_statistics ? by_shift / (float)plan.rows : 0;
    means[plan.blocks * CD_BLOCK + c] = p.batch_statistics ? by_gain / (float)plan.rows : 0;
    if (!shared)
        return;
    shared[c] = by_shift;
    shared[plan.blocks * CD_BLOCK + c] = by_gain;
    if (c == 0)
        shared[2 * plan.blocks * CD_BLOCK] = plan.rows;
}

static __global__ void take_shared_means(const double *shared, int count, float *means)
{
    FOR_EACH (i, count)
        means[i] = (float)(shared[i] / shared[count]);
}

static __global__ void spread_gradients(norm_problem p, const float *means)
{
    int blocks = cd_blocks(p.in.channels);
    FOR_EACH (i, vectors_of(p.in)) {
        normed n = normalize(p, i);
        float8 gradient = gradient_at(p, n, i);
        float8 offset = load(means, i % blocks);
        float8 slope = load(means, blocks + i % blocks);
        if (p.residual_first)
            store(p.residual_gradient, i, gradient);
        FOR_LANES (lane)
            gradient.at[lane] = n.scale.at[lane] *
                                (gradient.at[lane] - offset.at[lane] - n.standard.at[lane] * slope.at[lane]);
        store(p.in_gradient, i, gradient);
    }
}

static void backward(cd_device *device, const cd_call *call)
{
    column_sums plan = plan_sums(device, call->in[0]);
    LAUNCH(device, sum_gradients, plan.grid(), THREADS, plan, problem_of(call));
    double *shared = shared_by_ranks(device, call);
    LAUNCH(device, add_parameter_gradients, plan.total_grid(), THREADS, plan, problem_of(call),
           gradient_means(device, call), shared);
    if (shared) {
        int count = 2 * plan.blocks * CD_BLOCK;
        cd_cuda_all_reduce(device, shared, count + 1, true);
        LAUNCH_FOR_EACH(device, take_shared_means, count, shared, count, gradient_means(device, call));
    }
    LAUNCH_FOR_EACH(device, spread_gradients, vectors_of(call->in[0]), problem_of(call),
                    gradient_means(device, call));
}

const cd_kernel cd_cuda_batch_norm = {.operation = "batch_norm", .forward = forward, .backward = backward};
