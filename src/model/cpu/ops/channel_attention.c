/* With g = d out, the backward pass is:
 *
 *   d mixed[n, c] = (1 / 6) sum over pixels of in g,  where the gate is strictly between 0 and 1
 *   d mean[n, k] = sum over c of d mixed[n, c] weight[c, k]
 *   d in = gate g + d mean / pixels */
#include "model/ops/channel_attention.h"

#include "model/cpu/simd.h"

/* Of a * b, or of a alone. */
static f32x8 sum_of_products(const f32x8 *a, const f32x8 *b, size_t count)
{
    f32x8 total = {0};
    for (size_t start = 0; start < count; start += CD_CHUNK_PIXELS) {
        f32x8 sum = {0};
        for (size_t i = start; i < CP_MIN(start + CD_CHUNK_PIXELS, count); i++)
            if (b)
                sum += a[i] * b[i];
            else
                sum += a[i];
        total += sum;
    }
    return total;
}

static size_t gate_count(const cd_call *call)
{
    return (size_t)call->in[0].batch * (size_t)call->in[0].channels;
}

static void forward(cd_device *device, const cd_call *call)
{
    cd_tensor in = call->in[0];
    size_t pixels = cd_tensor_pixels(in);
    size_t channels = (size_t)in.channels;
    float *means = call->saved;
    float *gates = means + gate_count(call);
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(in); p++)
        ((f32x8 *)means)[p] = sum_of_products(plane_of(in, p), NULL, pixels) / (float)pixels;
    for (size_t i = 0; i < gate_count(call); i++) {
        size_t c = i % channels;
        const f32x8 *weights = (f32x8 *)(call->parameters[CD_ATTENTION_WEIGHT] + c * channels);
        float mixed = sum_of(sum_of_products(weights, (f32x8 *)(means + i - c), channels / CD_BLOCK));
        gates[i] = CP_CLAMP((mixed + call->parameters[CD_ATTENTION_BIAS][c]) / 6 + 0.5F, 0, 1);
    }
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(in); p++) {
        f32x8 gate = ((f32x8 *)gates)[p];
        const f32x8 *from = plane_of(in, p);
        f32x8 *to = plane_of(call->out, p);
        for (size_t i = 0; i < pixels; i++)
            to[i] = from[i] * gate;
    }
}

/* to += factor * from */
static void add_scaled(float *to, float factor, const float *from, size_t count)
{
    for (size_t i = 0; i < count / CD_BLOCK; i++)
        ((f32x8 *)to)[i] += factor * ((const f32x8 *)from)[i];
}

static void backward(cd_device *device, const cd_call *call)
{
    cd_tensor in = call->in[0];
    size_t pixels = cd_tensor_pixels(in);
    size_t channels = (size_t)in.channels;
    const float *means = call->saved;
    const float *gates = means + gate_count(call);
    float *by_gate = device->scratch;
    float *by_mean = by_gate + gate_count(call);
    memset(by_mean, 0, gate_count(call) * sizeof(float));
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(in); p++)
        ((f32x8 *)by_gate)[p] = sum_of_products(plane_of(in, p), plane_of(call->out_gradient, p), pixels);
    for (size_t i = 0; i < gate_count(call); i++) {
        size_t c = i % channels;
        float by_mixed = gates[i] > 0 && gates[i] < 1 ? by_gate[i] / 6 : 0;
        add_scaled(by_mean + i - c, by_mixed, call->parameters[CD_ATTENTION_WEIGHT] + c * channels, channels);
        if (call->node->frozen)
            continue;
        call->parameter_gradients[CD_ATTENTION_BIAS][c] += by_mixed;
        add_scaled(call->parameter_gradients[CD_ATTENTION_WEIGHT] + c * channels, by_mixed, means + i - c,
                   channels);
    }
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(in); p++) {
        f32x8 gate = ((const f32x8 *)gates)[p];
        f32x8 through_mean = ((f32x8 *)by_mean)[p] / (float)pixels;
        const f32x8 *from = plane_of(call->out_gradient, p);
        f32x8 *to = plane_of(call->in_gradient[0], p);
        for (size_t i = 0; i < pixels; i++)
            to[i] = from[i] * gate + through_mean;
    }
}

static size_t scratch_bytes(const cd_call *call)
{
    return 2 * gate_count(call) * sizeof(float);
}

const cd_kernel TWIN(cd_cpu_channel_attention) = {.operation = "channel_attention",
                                                  .forward = forward,
                                                  .backward = backward,
                                                  .scratch_bytes = scratch_bytes};
