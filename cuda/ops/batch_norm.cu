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

/* The sums that SyncBN all-reduces, or NULL if the call has none. */
static double *shared_by_ranks(const cd_device *device, const cd_call *call)
{
    if (!call->batch_statistics || !cd_is_distributed(&device->capacity))
        return NULL;
    return (double *)(gradient_means(device, call) + 2 * cd_padded_channels(call->in[0].channels));
}

/* ---- What both passes use ---- */

/* Two numbers for each of a vector's channels. */
struct vector_pair {
    float8 first, second;
};

/* From an array of the padded channels' first numbers, and then their second. */
static __device__ vector_pair load_pair(const column_sums &plan, const column_task &task,
                                        const float *numbers)
{
    return {load(numbers, task.block), load(numbers, plan.blocks + task.block)};
}

/* `find(channel, first, second)` runs once for each channel of the block's slice. */
template <typename Find> static __device__ vector_pair find_pair(const column_task &task, Find find)
{
    __shared__ vector_pair pairs[WIDEST_SLICE];
    if (task.has_channel()) {
        vector_pair &own = pairs[threadIdx.x / CD_BLOCK];
        find(task.channel(), own.first.at[threadIdx.x % CD_BLOCK], own.second.at[threadIdx.x % CD_BLOCK]);
    }
    __syncthreads();
    return pairs[task.block - task.first_block];
}

/* A thread keeps to one vector of channels, so it reads these once. */
struct normalizer {
    float8 mean, inverse, gain, shift;
};

static __device__ normalizer normalizer_of(const norm_problem &p, const column_task &task,
                                           const vector_pair &statistics)
{
    return {statistics.first, statistics.second, load(p.weight, task.block), load(p.bias, task.block)};
}

struct normed {
    float8 standard, value;
};

static __device__ __forceinline__ normed normalize(const norm_problem &p, const normalizer &by, int index)
{
    float8 in = load(p.in, index);
    normed n;
    FOR_LANES (lane) {
        n.standard.at[lane] = (in.at[lane] - by.mean.at[lane]) * by.inverse.at[lane];
        n.value.at[lane] = n.standard.at[lane] * by.gain.at[lane] + by.shift.at[lane];
    }
    if (p.residual_first) {
        float8 residual = load(p.residual, index);
        FOR_LANES (lane)
            n.value.at[lane] += residual.at[lane];
    }
    return n;
}

/* ---- Forward ---- */

/* Moments are taken about one of the channel's own values, so they stay accurate whatever its mean. */
static __device__ int typical_row(const cd_tensor &in)
{
    return in.height / 2 * in.width + in.width / 2;
}

/* `finish(channel, origin, sum, squares)` */
template <typename Finish>
static __device__ bool sum_moments(const column_sums &plan, const column_task &task, const cd_tensor &in,
                                   Finish finish)
{
    float8 origin = load(in, typical_row(in) * plan.blocks + task.block);
    auto add = [&](int row, float8 *sums) {
        float8 values = load(in, row * plan.blocks + task.block);
        FOR_LANES (lane) {
            float deviation = values.at[lane] - origin.at[lane];
            sums[0].at[lane] += deviation;
            sums[1].at[lane] += deviation * deviation;
        }
    };
    return sum_columns<2>(plan, task, add, [&](int c, const float *totals) {
        finish(c, element(in, typical_row(in), c), totals[0], totals[1]);
    });
}

struct moments {
    float mean, variance, count;
};

static __device__ moments batch_moments(float mean, float variance, float count)
{
    return {mean, variance < 0 ? 0 : variance, count};
}

/* Zero for a padding channel, so that its output stays zero. */
static __device__ float inverse_deviation(const norm_problem &p, int c, float variance)
{
    return c < p.in.channels ? 1 / sqrtf(variance + CD_NORM_EPSILON) : 0;
}

/* Saves them for the backward pass, and updates the running statistics. */
static __device__ void keep_moments(const norm_problem &p, int c, moments m)
{
    bool real = c < p.in.channels;
    p.saved[c] = real ? m.mean : 0;
    p.saved[cd_padded_channels(p.in.channels) + c] = inverse_deviation(p, c, m.variance);
    for (int i = 0; real && p.batch_statistics && i < p.updates; i++) {
        p.mean[c] += CD_NORM_MOMENTUM * (m.mean - p.mean[c]);
        p.variance[c] += CD_NORM_MOMENTUM * (m.variance * m.count / fmaxf(m.count - 1, 1) - p.variance[c]);
    }
}

static __device__ __forceinline__ float activated(cd_activation activation, float z)
{
    if (activation == CD_SILU)
        return z * sigmoid(z);
    return activation == CD_RELU && z < 0 ? 0 : z;
}

static __device__ void activate(const column_sums &plan, const column_task &task, const norm_problem &p,
                                const vector_pair &statistics)
{
    normalizer by = normalizer_of(p, task, statistics);
    FOR_ROWS (row, plan, task) {
        int index = row * plan.blocks + task.block;
        float8 z = normalize(p, by, index).value;
        float8 out = {};
        if (p.residual_last)
            out = load(p.residual, index);
        FOR_LANES (lane)
            out.at[lane] += activated(p.activation, z.at[lane]);
        store(p.out, index, out);
    }
}

static __global__ void normalize_by_batch(column_sums plan, norm_problem p)
{
    auto sum = [&](const column_task &task) {
        return sum_moments(plan, task, p.in, [&](int c, float origin, float total, float squares) {
            float count = (float)plan.rows;
            float shift = total / count;
            keep_moments(p, c, batch_moments(origin + shift, squares / count - shift * shift, count));
        });
    };
    sum_and_apply(plan, sum,
                  [&](const column_task &task) { activate(plan, task, p, load_pair(plan, task, p.saved)); });
}

static __global__ void normalize_again(column_sums plan, norm_problem p)
{
    column_task task = task_of(plan, blockIdx.x);
    activate(plan, task, p, load_pair(plan, task, p.saved));
}

/* SyncBN's share of this rank: the sums, the sums of squares, and the count of pixels. Each rank has its own
 * origin, so the sums are moved to an origin of zero, in double precision. */
static __global__ void share_moments(column_sums plan, cd_tensor in, double *shared)
{
    int channels = plan.blocks * CD_BLOCK;
    sum_moments(plan, task_of(plan, blockIdx.x), in, [&](int c, double origin, double sum, double squares) {
        shared[c] = sum + origin * plan.rows;
        shared[channels + c] = squares + origin * (2 * sum + origin * plan.rows);
        if (c == 0)
            shared[2 * channels] = plan.rows;
    });
}

static __device__ moments moments_of_ranks(const double *shared, int channels, int c)
{
    double pixels = shared[2 * channels];
    double mean = shared[c] / pixels;
    return batch_moments((float)mean, (float)(shared[channels + c] / pixels - mean * mean), (float)pixels);
}

/* By the ranks' sums or, if `shared` is NULL, by the running statistics. */
static __global__ void normalize_by_given(column_sums plan, norm_problem p, const double *shared)
{
    column_task task = task_of(plan, blockIdx.x);
    vector_pair statistics = find_pair(task, [&](int c, float &mean, float &inverse) {
        moments m = shared ? moments_of_ranks(shared, plan.blocks * CD_BLOCK, c)
                           : moments{p.mean[c], p.variance[c], 0};
        mean = c < p.in.channels ? m.mean : 0;
        inverse = inverse_deviation(p, c, m.variance);
        if (task.part == 0)
            keep_moments(p, c, m);
    });
    activate(plan, task, p, statistics);
}

static void forward(cd_device *device, const cd_call *call)
{
    column_sums plan = plan_sums(device, call->in[0]);
    norm_problem p = problem_of(call);
    double *shared = shared_by_ranks(device, call);
    if (call->recomputing) {
        LAUNCH(device, normalize_again, plan.tasks(), THREADS, plan, p);
    } else if (shared) {
        LAUNCH(device, share_moments, plan.tasks(), THREADS, plan, call->in[0], shared);
        cd_cuda_all_reduce(device, shared, cd_norm_shared_doubles(call), true);
        LAUNCH(device, normalize_by_given, plan.tasks(), THREADS, plan, p, shared);
    } else if (call->batch_statistics) {
        LAUNCH(device, normalize_by_batch, blocks_to_sum_and_apply(plan), THREADS, plan, p);
    } else {
        LAUNCH(device, normalize_by_given, plan.tasks(), THREADS, plan, p, nullptr);
    }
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

/* Adds to the parameters' gradients, and calls `finish(channel, sum g, sum g s)`. */
template <typename Finish>
static __device__ bool sum_gradients(const column_sums &plan, const column_task &task, const norm_problem &p,
                                     Finish finish)
{
    normalizer by = normalizer_of(p, task, load_pair(plan, task, p.saved));
    auto add = [&](int row, float8 *sums) {
        int index = row * plan.blocks + task.block;
        normed n = normalize(p, by, index);
        float8 gradient = gradient_at(p, n, index);
        FOR_LANES (lane) {
            sums[0].at[lane] += gradient.at[lane];
            sums[1].at[lane] += gradient.at[lane] * n.standard.at[lane];
        }
    };
    return sum_columns<2>(plan, task, add, [&](int c, const float *totals) {
        if (p.weight_gradient) {
            p.bias_gradient[c] += totals[0];
            p.weight_gradient[c] += totals[1];
        }
        finish(c, totals[0], totals[1]);
    });
}

/* `means` are those of g and of g s. */
static __device__ void spread_gradients(const column_sums &plan, const column_task &task,
                                        const norm_problem &p, const vector_pair &means)
{
    normalizer by = normalizer_of(p, task, load_pair(plan, task, p.saved));
    FOR_ROWS (row, plan, task) {
        int index = row * plan.blocks + task.block;
        normed n = normalize(p, by, index);
        float8 gradient = gradient_at(p, n, index);
        if (p.residual_first)
            store(p.residual_gradient, index, gradient);
        FOR_LANES (lane) {
            float centered =
                gradient.at[lane] - means.first.at[lane] - n.standard.at[lane] * means.second.at[lane];
            gradient.at[lane] = by.inverse.at[lane] * by.gain.at[lane] * centered;
        }
        store(p.in_gradient, index, gradient);
    }
}

static __global__ void norm_backward(column_sums plan, norm_problem p, float *means)
{
    auto sum = [&](const column_task &task) {
        return sum_gradients(plan, task, p, [&](int c, float by_shift, float by_gain) {
            means[c] = p.batch_statistics ? by_shift / (float)plan.rows : 0;
            means[plan.blocks * CD_BLOCK + c] = p.batch_statistics ? by_gain / (float)plan.rows : 0;
        });
    };
    sum_and_apply(plan, sum, [&](const column_task &task) {
        spread_gradients(plan, task, p, load_pair(plan, task, means));
    });
}

static __global__ void share_gradients(column_sums plan, norm_problem p, double *shared)
{
    int channels = plan.blocks * CD_BLOCK;
    sum_gradients(plan, task_of(plan, blockIdx.x), p, [&](int c, float by_shift, float by_gain) {
        shared[c] = by_shift;
        shared[channels + c] = by_gain;
        if (c == 0)
            shared[2 * channels] = plan.rows;
    });
}

static __global__ void spread_shared_gradients(column_sums plan, norm_problem p, const double *shared)
{
    int channels = plan.blocks * CD_BLOCK;
    column_task task = task_of(plan, blockIdx.x);
    vector_pair means = find_pair(task, [&](int c, float &by_shift, float &by_gain) {
        by_shift = (float)(shared[c] / shared[2 * channels]);
        by_gain = (float)(shared[channels + c] / shared[2 * channels]);
    });
    spread_gradients(plan, task, p, means);
}

static void backward(cd_device *device, const cd_call *call)
{
    column_sums plan = plan_sums(device, call->in[0]);
    norm_problem p = problem_of(call);
    double *shared = shared_by_ranks(device, call);
    if (shared) {
        LAUNCH(device, share_gradients, plan.tasks(), THREADS, plan, p, shared);
        cd_cuda_all_reduce(device, shared, cd_norm_shared_doubles(call), true);
        LAUNCH(device, spread_shared_gradients, plan.tasks(), THREADS, plan, p, shared);
    } else {
        LAUNCH(device, norm_backward, blocks_to_sum_and_apply(plan), THREADS, plan, p,
               gradient_means(device, call));
    }
}

const cd_kernel cd_cuda_batch_norm = {.operation = "batch_norm", .forward = forward, .backward = backward};
