#include "model/cpu/pixel_losses.h"

#include "model/ops/loss_math.h"

static float value_at(const cd_call *call, cd_pixel_of_input at, int channel)
{
    return cd_get(call->in[at.input], at.image, at.pixel, channel);
}

static void set_gradient(const cd_call *call, cd_pixel_of_input at, int channel, float gradient)
{
    cd_set(call->in_gradient[at.input], at.image, at.pixel, channel, gradient);
}

double cd_softmax_loss(const cd_call *call, cd_pixel_of_input at, int label, float scale)
{
    int classes = call->in[at.input].channels;
    float largest = -INFINITY;
    for (int k = 0; k < classes; k++)
        largest = fmaxf(largest, value_at(call, at, k));
    double total = 0;
    for (int k = 0; k < classes; k++)
        total += expf(value_at(call, at, k) - largest);
    for (int k = 0; k < classes; k++) {
        double probability = expf(value_at(call, at, k) - largest) / total;
        set_gradient(call, at, k, scale * (float)(probability - (k == label)));
    }
    return log(total) - (value_at(call, at, label) - largest);
}

double cd_sigmoid_loss(const cd_call *call, cd_pixel_of_input at, int channel, bool target, float scale)
{
    float gradient;
    float loss = cd_binary_cross_entropy(value_at(call, at, channel), target, &gradient);
    set_gradient(call, at, channel, scale * gradient);
    return loss;
}

double cd_deltas_loss(const cd_call *call, cd_pixel_of_input at, int first, const float *targets, int count,
                      float beta, float scale)
{
    double sum = 0;
    for (int i = 0; i < count; i++) {
        float gradient;
        sum += cd_smooth_l1_loss(value_at(call, at, first + i) - targets[i], beta, &gradient);
        set_gradient(call, at, first + i, scale * gradient);
    }
    return sum;
}

void cd_clear_input_gradients(const cd_call *call)
{
    for (int i = 0; i < call->node->input_count; i++)
        if (call->in_gradient[i].data)
            memset(call->in_gradient[i].data, 0, cd_tensor_bytes(call->in_gradient[i]));
}

double cd_normalizer_of(const cd_device *device, double count)
{
    cd_cpu_all_reduce(device, &count, 1);
    return CP_MAX(count, 1);
}
