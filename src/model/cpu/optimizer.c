/* Clipping, AdamW or SGD, and the EMA, in one pass over the weights. cd_update has the formulas. */
#include "model/cpu/simd.h"

/* Summed in a fixed number of parts, so that it does not depend on the threads. */
static double gradient_norm(cd_device *device, const f32x8 *gradients, size_t count)
{
    enum { PARTS = 256 };
    double parts[PARTS];
    PARALLEL_FOR(device)
    for (size_t part = 0; part < PARTS; part++) {
        f32x8 sum = {0};
        for (size_t i = count * part / PARTS; i < count * (part + 1) / PARTS; i++)
            sum += gradients[i] * gradients[i];
        parts[part] = sum_of(sum);
    }
    double total = 0;
    for (int part = 0; part < PARTS; part++)
        total += parts[part];
    return sqrt(total);
}

void TWIN(cd_cpu_update)(cd_device *device, const cd_weights *weights, const cd_update *update)
{
    f32x8 *values = (f32x8 *)weights->weights;
    f32x8 *gradients = (f32x8 *)weights->gradients;
    f32x8 *first = (f32x8 *)weights->first_moments;
    f32x8 *second = (f32x8 *)weights->second_moments;
    f32x8 *ema = (f32x8 *)weights->ema;
    size_t trained = weights->ends[CD_UNDECAYED] / CD_BLOCK;
    double norm = gradient_norm(device, gradients, trained);
    device->losses.gradient_norm = norm;
    if (!isfinite(norm) || device->failure.status != CP_OK)
        return;
    const cd_update u = *update;
    float clip = u.max_norm > 0 ? (float)fmin(u.max_norm / (norm + 1e-6), 1) : 1;
    float step_size = u.rate / (float)(1 - pow(u.beta1, (double)u.step));
    float unbias = (float)(1 / sqrt(1 - pow(u.beta2, (double)u.step)));
    PARALLEL_FOR(device)
    for (size_t i = 0; i < weights->ends[CD_GROUPS - 1] / CD_BLOCK; i++) {
        float decay = i < weights->ends[CD_DECAYED] / CD_BLOCK ? u.decay : 0;
        if (i < trained && u.sgd) {
            first[i] = u.beta1 * first[i] + clip * gradients[i] + decay * values[i];
            values[i] -= u.rate * first[i];
        } else if (i < trained) {
            f32x8 gradient = clip * gradients[i];
            first[i] += (1 - u.beta1) * (gradient - first[i]);
            second[i] += (1 - u.beta2) * (gradient * gradient - second[i]);
            values[i] =
                values[i] * (1 - u.rate * decay) - step_size * first[i] / (root(second[i]) * unbias + 1e-8F);
        }
        if (ema)
            ema[i] += u.ema_momentum * (values[i] - ema[i]);
    }
}
