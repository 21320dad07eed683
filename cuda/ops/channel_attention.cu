/* Channel attention: each channel is scaled by a hard sigmoid of a linear map of all channels' means. `saved`
 * holds every image's means, and then their gates. Channels come in whole blocks. */
#include "column_sums.cuh"

/* Of a * b, or of a alone. */
static __global__ void sum_products(column_sums plan, cd_tensor a, cd_tensor b)
{
    sum_columns<1>(plan, [&](int row, int block, float8 *sums) {
        int index = (blockIdx.z * plan.rows + row) * plan.blocks + block;
        float8 values = load(a, index), factors = {{1, 1, 1, 1, 1, 1, 1, 1}};
        if (b.data)
            factors = load(b, index);
        FOR_LANES (lane)
            sums->at[lane] += values.at[lane] * factors.at[lane];
    });
}

static __global__ void compute_means(column_sums plan, float *means)
{
    float total = column_total(plan, blockIdx.y);
    if (leads_warp())
        means[blockIdx.y * plan.blocks * CD_BLOCK + warps_channel()] = total / (float)plan.rows;
}

static __global__ void compute_gates(cd_call call, float *gates)
{
    int channels = call.in[0].channels, c = warps_channel(), first = blockIdx.y * channels;
    float mixed = 0;
    for (int k = threadIdx.x % WARP; k < channels; k += WARP)
        mixed += call.weight[c * channels + k] * call.saved[first + k];
    float gate = (warp_sum(mixed) + call.bias[c]) / 6 + 0.5F;
    if (leads_warp())
        gates[first + c] = CP_CLAMP(gate, 0, 1);
}

/* `shifts` may be NULL. */
static __global__ void apply_gates(cd_tensor from, cd_tensor to, const float *gates, const float *shifts)
{
    FOR_EACH (i, vectors_of(from)) {
        place at = place_of(from, i);
        int own = at.image * cd_blocks(from.channels) + at.block;
        float8 values = load(from, i), gate = load(gates, own), out = {};
        if (shifts)
            out = load(shifts, own);
        FOR_LANES (lane)
            out.at[lane] += values.at[lane] * gate.at[lane];
        store(to, i, out);
    }
}

void cd_cuda_attention_forward(cd_device *device, const cd_call *call)
{
    cd_tensor in = call->in[0];
    column_sums plan = plan_sums(device, in, true);
    float *gates = call->saved + in.batch * in.channels;
    LAUNCH(device, sum_products, plan.grid(), THREADS, plan, in, cd_tensor{});
    LAUNCH(device, compute_means, plan.total_grid(in.batch), THREADS, plan, call->saved);
    LAUNCH(device, compute_gates, plan.total_grid(in.batch), THREADS, for_kernel(call), gates);
    LAUNCH_FOR_EACH(device, apply_gates, vectors_of(in), in, call->out, gates, nullptr);
}

static __global__ void compute_gate_gradients(column_sums plan, const float *gates, float *by_mixed)
{
    int i = blockIdx.y * plan.blocks * CD_BLOCK + warps_channel();
    float total = column_total(plan, blockIdx.y);
    if (leads_warp())
        by_mixed[i] = gates[i] > 0 && gates[i] < 1 ? total / 6 : 0;
}

static __global__ void mix_backward(cd_call call, const float *by_mixed, float *by_pixel)
{
    int channels = call.in[0].channels, images = call.in[0].batch;
    FOR_EACH (i, channels * channels) {
        int c = i / channels, k = i % channels;
        float by_weight = 0, by_bias = 0;
        for (int image = 0; image < images; image++) {
            by_bias += by_mixed[image * channels + c];
            by_weight += by_mixed[image * channels + c] * call.saved[image * channels + k];
        }
        call.weight_gradient[i] += by_weight;
        if (k == 0)
            call.bias_gradient[c] += by_bias;
    }
    FOR_EACH (i, images * channels) {
        int k = i % channels;
        float by_mean = 0;
        for (int c = 0; c < channels; c++)
            by_mean += by_mixed[i - k + c] * call.weight[c * channels + k];
        by_pixel[i] = by_mean / (float)cd_tensor_pixels(call.in[0]);
    }
}

void cd_cuda_attention_backward(cd_device *device, const cd_call *call)
{
    cd_tensor in = call->in[0];
    column_sums plan = plan_sums(device, in, true);
    int all = in.batch * in.channels;
    float *gates = call->saved + all, *by_mixed = device->layout.totals, *by_pixel = by_mixed + all;
    LAUNCH(device, sum_products, plan.grid(), THREADS, plan, in, call->out_gradient);
    LAUNCH(device, compute_gate_gradients, plan.total_grid(in.batch), THREADS, plan, gates, by_mixed);
    LAUNCH_FOR_EACH(device, mix_backward, in.channels * in.channels, for_kernel(call), by_mixed, by_pixel);
    LAUNCH_FOR_EACH(device, apply_gates, vectors_of(in), call->out_gradient, call->in_gradient[0], gates,
                    by_pixel);
}
