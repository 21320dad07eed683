/* Batch norm fused with SiLU. Backward makes the activation again from the input, so the output need not be
 * kept. `saved` holds the padded channels' means, and then their inverse deviations. */
#include "column_sums.cuh"

/* Moments are taken about one of the channel's own values, so they stay accurate whatever its mean. */
static __device__ int typical_row(const cd_tensor &in)
{
    return in.height / 2 * in.width + in.width / 2;
}

static __global__ void sum_moments(column_sums plan, cd_tensor in)
{
    sum_columns<2>(plan, [&](int row, int block, float8 *sums) {
        float8 values = load(in, row * plan.blocks + block),
               origin = load(in, typical_row(in) * plan.blocks + block);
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
    int c = warps_channel(), channels = plan.blocks * CD_BLOCK;
    double sum = column_total(plan, 0), squares = column_total(plan, 1);
    if (!leads_warp())
        return;
    double origin = element(in, typical_row(in), c);
    shared[c] = sum + origin * plan.rows;
    shared[channels + c] = squares + origin * (2 * sum + origin * plan.rows);
    if (c == 0)
        shared[2 * channels] = plan.rows;
}

/* `shared` is NULL for a lone process. */
static __global__ void compute_statistics(column_sums plan, cd_call call, int repeats, const double *shared)
{
    int c = warps_channel(), channels = plan.blocks * CD_BLOCK;
    float count = (float)plan.rows, shift = 0, squares = 0;
    if (cd_uses_batch_statistics(&call) && !shared) {
        shift = column_total(plan, 0) / count;
        squares = column_total(plan, 1) / count;
    }
    if (!leads_warp())
        return;
    float mean = call.mean[c], variance = call.variance[c];
    bool real = c < call.in[0].channels;
    if (cd_uses_batch_statistics(&call) && real) {
        mean = element(call.in[0], typical_row(call.in[0]), c) + shift;
        variance = squares - shift * shift;
        if (shared) {
            double pixels = shared[2 * channels], precise = shared[c] / pixels;
            count = (float)pixels;
            mean = (float)precise;
            variance = (float)(shared[channels + c] / pixels - precise * precise);
        }
        variance = variance < 0 ? 0 : variance;
        for (int i = 0; i < repeats; i++) {
            call.mean[c] += CD_NORM_MOMENTUM * (mean - call.mean[c]);
            call.variance[c] +=
                CD_NORM_MOMENTUM * (variance * count / fmaxf(count - 1, 1) - call.variance[c]);
        }
    }
    call.saved[c] = real ? mean : 0;
    call.saved[plan.blocks * CD_BLOCK + c] = real ? 1 / sqrtf(variance + CD_NORM_EPSILON) : 0;
}

struct normed {
    float8 standard, value, scale;
};

static __device__ __forceinline__ normed normalize(const cd_call &call, int index)
{
    int blocks = cd_blocks(call.in[0].channels), block = index % blocks;
    float8 in = load(call.in[0], index), mean = load(call.saved, block),
           inverse = load(call.saved, blocks + block), gain = load(call.weight, block),
           shift = load(call.bias, block);
    normed n;
    FOR_LANES (lane) {
        n.standard.at[lane] = (in.at[lane] - mean.at[lane]) * inverse.at[lane];
        n.value.at[lane] = n.standard.at[lane] * gain.at[lane] + shift.at[lane];
        n.scale.at[lane] = inverse.at[lane] * gain.at[lane];
    }
    return n;
}

static __global__ void activate(cd_call call)
{
    FOR_EACH (i, vectors_of(call.out)) {
        float8 value = normalize(call, i).value, out = {};
        if (call.in[1].data)
            out = load(call.in[1], i);
        FOR_LANES (lane)
            out.at[lane] += value.at[lane] * sigmoid(value.at[lane]);
        store(call.out, i, out);
    }
}

static double *shared_by_ranks(const cd_device *device, const cd_call *call)
{
    return cd_uses_batch_statistics(call) && cd_is_distributed(&device->capacity) ? device->layout.shared
                                                                                  : NULL;
}

static void find_statistics(cd_device *device, const cd_call *call)
{
    column_sums plan = plan_sums(device, call->in[0]);
    double *shared = shared_by_ranks(device, call);
    if (cd_uses_batch_statistics(call))
        LAUNCH(device, sum_moments, plan.grid(), THREADS, plan, call->in[0]);
    if (shared) {
        LAUNCH(device, share_moments, plan.total_grid(), THREADS, plan, call->in[0], shared);
        cd_cuda_all_reduce(device, shared, 2 * plan.blocks * CD_BLOCK + 1, true);
    }
    LAUNCH(device, compute_statistics, plan.total_grid(), THREADS, plan, for_kernel(call),
           call->node->repeats, shared);
}

void cd_cuda_norm_forward(cd_device *device, const cd_call *call)
{
    if (!call->recomputing)
        find_statistics(device, call);
    LAUNCH_FOR_EACH(device, activate, vectors_of(call->out), for_kernel(call));
}

/* The gradient between the norm and the activation. */
static __device__ __forceinline__ float8 gradient_at(const cd_call &call, const normed &n, int index)
{
    float8 gradient = load(call.out_gradient, index);
    FOR_LANES (lane) {
        float gate = sigmoid(n.value.at[lane]);
        gradient.at[lane] *= gate * (1 + n.value.at[lane] * (1 - gate));
    }
    return gradient;
}

static __global__ void sum_gradients(column_sums plan, cd_call call)
{
    sum_columns<2>(plan, [&](int row, int block, float8 *sums) {
        normed n = normalize(call, row * plan.blocks + block);
        float8 gradient = gradient_at(call, n, row * plan.blocks + block);
        FOR_LANES (lane) {
            sums[0].at[lane] += gradient.at[lane];
            sums[1].at[lane] += gradient.at[lane] * n.standard.at[lane];
        }
    });
}

static __global__ void add_parameter_gradients(column_sums plan, cd_call call, float *means, double *shared)
{
    int c = warps_channel();
    float by_shift = column_total(plan, 0), by_gain = column_total(plan, 1);
    if (!leads_warp())
        return;
    call.bias_gradient[c] += by_shift;
    call.weight_gradient[c] += by_gain;
    means[c] = call.frozen ? 0 : by_shift / (float)plan.rows;
    means[plan.blocks * CD_BLOCK + c] = call.frozen ? 0 : by_gain / (float)plan.rows;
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

static __global__ void spread_gradients(cd_call call, const float *means)
{
    int blocks = cd_blocks(call.in[0].channels);
    FOR_EACH (i, vectors_of(call.in[0])) {
        normed n = normalize(call, i);
        float8 gradient = gradient_at(call, n, i), offset = load(means, i % blocks),
               slope = load(means, blocks + i % blocks);
        FOR_LANES (lane)
            gradient.at[lane] = n.scale.at[lane] *
                                (gradient.at[lane] - offset.at[lane] - n.standard.at[lane] * slope.at[lane]);
        store(call.in_gradient[0], i, gradient);
    }
}

void cd_cuda_norm_backward(cd_device *device, const cd_call *call)
{
    column_sums plan = plan_sums(device, call->in[0]);
    LAUNCH(device, sum_gradients, plan.grid(), THREADS, plan, for_kernel(call));
    double *shared = shared_by_ranks(device, call);
    LAUNCH(device, add_parameter_gradients, plan.total_grid(), THREADS, plan, for_kernel(call),
           device->layout.totals, shared);
    if (shared) {
        int count = 2 * plan.blocks * CD_BLOCK;
        cd_cuda_all_reduce(device, shared, count + 1, true);
        LAUNCH_FOR_EACH(device, take_shared_means, count, shared, count, device->layout.totals);
    }
    LAUNCH_FOR_EACH(device, spread_gradients, vectors_of(call->in[0]), for_kernel(call),
                    device->layout.totals);
}
