/* Clipping, AdamW or SGD, and the EMA, in one pass over the weights. cd_update has the formulas. */
#include "block_order.cuh"
#include "reduce.cuh"

/* Float16's loss scale comes off first, since its square could overflow. */
static __device__ float unscale(const cd_update &update)
{
    return update.loss_scale > 0 ? 1 / update.loss_scale : 1;
}

static __device__ void compute_step_size(const double *partial, const cd_update *update,
                                         cd_gpu_results *results)
{
    double norm = sqrt(block_sum_of(partial, gridDim.x));
    double step = (double)update->step;
    if (threadIdx.x != 0)
        return;
    results->losses.gradient_norm = norm;
    results->clip =
        unscale(*update) * (update->max_norm > 0 ? (float)fmin(update->max_norm / (norm + 1e-6), 1.0) : 1);
    results->step_size = update->rate / (float)(1 - pow((double)update->beta1, step));
    results->unbias = (float)(1 / sqrt(1 - pow((double)update->beta2, step)));
}

static __global__ void measure_gradients(const float *gradients, int count, const cd_update *update,
                                         double *partial, cd_gpu_counters *counters, cd_gpu_results *results)
{
    float sum = 0, factor = unscale(*update);
    FOR_EACH (i, count)
        sum += gradients[i] * factor * (gradients[i] * factor);
    double total = block_sum((double)sum);
    if (threadIdx.x == 0)
        partial[blockIdx.x] = total;
    if (arrives_last(counters->arrivals, gridDim.x))
        compute_step_size(partial, update, results);
}

static __global__ void move_weights(cd_weights w, const cd_update *update, const cd_gpu_results *results)
{
    if (!(results->losses.gradient_norm < INFINITY))
        return;
    const cd_update u = *update;
    float clip = results->clip;
    float step_size = results->step_size;
    float unbias = results->unbias;
    FOR_EACH (i, (int)w.ends[CD_GROUPS - 1]) {
        float value = w.weights[i];
        float decay = i < (int)w.ends[CD_DECAYED] ? u.decay : 0;
        if (i < (int)w.ends[CD_UNDECAYED]) {
            float gradient = clip * w.gradients[i];
            float first = w.first_moments[i];
            if (u.sgd) {
                first = u.beta1 * first + gradient + decay * value;
                value -= u.rate * first;
            } else {
                float second = w.second_moments[i];
                first += (1 - u.beta1) * (gradient - first);
                second += (1 - u.beta2) * (gradient * gradient - second);
                w.second_moments[i] = second;
                value = value * (1 - u.rate * decay) - step_size * first / (sqrtf(second) * unbias + 1e-8F);
            }
            w.first_moments[i] = first;
            w.weights[i] = value;
        }
        if (w.ema)
            w.ema[i] += u.ema_momentum * (value - w.ema[i]);
    }
}

void cd_cuda_update(cd_device *device, const cd_weights *weights, const cd_update *update)
{
    const cd_gpu_layout *layout = &device->layout;
    cd_cuda_enter(device);
    cd_cuda_unpack_gradients(device);
    cd_update *settings = &layout->step->update;
    device->host->step.update = *update;
    cd_cuda_send(device, settings, &device->host->step.update, sizeof *update);
    int trained = (int)weights->ends[CD_UNDECAYED];
    int parts = blocks_for_sum(device, trained);
    double *partial = (double *)layout->scratch;
    LAUNCH(device, measure_gradients, parts, THREADS, weights->gradients, trained, settings, partial,
           layout->counters, layout->results);
    LAUNCH_FOR_EACH(device, move_weights, weights->ends[CD_GROUPS - 1], *weights, settings, layout->results);
}
