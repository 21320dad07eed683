/* Channel attention: each channel is scaled by a hard sigmoid of a linear map of all channels' means. `saved`
 * holds the means, and then the gates. Channels come in whole blocks. */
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

void KERNEL(attention_forward)(cd_device *device, const cd_call *call)
{
    cd_tensor in = call->in[0];
    size_t pixels = cd_tensor_pixels(in), channels = (size_t)in.channels, all = (size_t)in.batch * channels;
    float *means = call->saved, *gates = means + all;
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(in); p++)
        ((f32x8 *)means)[p] = sum_of_products(plane_of(in, p), NULL, pixels) / (float)pixels;
    for (size_t i = 0; i < all; i++) {
        size_t c = i % channels;
        float mixed = sum_of(sum_of_products((f32x8 *)(call->weight + c * channels), (f32x8 *)(means + i - c),
                                             channels / CD_BLOCK));
        gates[i] = CP_CLAMP((mixed + call->bias[c]) / 6 + 0.5F, 0, 1);
    }
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(in); p++) {
        f32x8 gate = ((f32x8 *)gates)[p], *from = plane_of(in, p), *to = plane_of(call->out, p);
        for (size_t i = 0; i < pixels; i++)
            to[i] = from[i] * gate;
    }
}

void KERNEL(attention_backward)(cd_device *device, const cd_call *call)
{
    cd_tensor in = call->in[0];
    size_t pixels = cd_tensor_pixels(in), channels = (size_t)in.channels, all = (size_t)in.batch * channels;
    float *means = call->saved, *gates = means + all;
    float *by_gate = device->workspace, *by_mean = memset(by_gate + all, 0, all * sizeof(float));
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(in); p++)
        ((f32x8 *)by_gate)[p] = sum_of_products(plane_of(in, p), plane_of(call->out_gradient, p), pixels);
    for (size_t i = 0; i < all; i++) {
        size_t c = i % channels;
        float by_mixed = gates[i] > 0 && gates[i] < 1 ? by_gate[i] / 6 : 0;
        call->bias_gradient[c] += by_mixed;
        for (size_t k = 0; k < channels / CD_BLOCK; k++) {
            ((f32x8 *)(call->weight_gradient + c * channels))[k] += by_mixed * ((f32x8 *)(means + i - c))[k];
            ((f32x8 *)(by_mean + i - c))[k] += by_mixed * ((f32x8 *)(call->weight + c * channels))[k];
        }
    }
    PARALLEL_FOR(device)
    for (int p = 0; p < plane_count(in); p++) {
        f32x8 gate = ((f32x8 *)gates)[p], shared = ((f32x8 *)by_mean)[p] / (float)pixels;
        f32x8 *from = plane_of(call->out_gradient, p), *to = plane_of(call->in_gradient[0], p);
        for (size_t i = 0; i < pixels; i++)
            to[i] = from[i] * gate + shared;
    }
}
