/* Losses on the channels of one row of a map, each by one thread. Each returns its value, and writes its
 * gradient times `scale`. */
#ifndef CD_CUDA_OPS_LOSSES_PIXEL_LOSSES_CUH
#define CD_CUDA_OPS_LOSSES_PIXEL_LOSSES_CUH

#include "kernel.cuh"

extern "C" {
#include "model/ops/loss_math.h"
}

/* probability[k] = exp(logit[k] - largest) / total */
struct softmax {
    float largest, total;

    __device__ float probability(float logit) const
    {
        return expf(logit - largest) / total;
    }
};

/* `logits(block)` gives eight of the classes. */
template <typename Logits> static __device__ softmax softmax_of(int classes, Logits logits)
{
    softmax found = {-INFINITY, 0};
    for (int block = 0; block < cd_blocks(classes); block++) {
        float8 values = logits(block);
        FOR_LANES (lane)
            if (block * CD_BLOCK + lane < classes)
                found.largest = fmaxf(found.largest, values.at[lane]);
    }
    for (int block = 0; block < cd_blocks(classes); block++) {
        float8 values = logits(block);
        FOR_LANES (lane)
            if (block * CD_BLOCK + lane < classes)
                found.total += expf(values.at[lane] - found.largest);
    }
    return found;
}

/* An input of a loss. */
struct loss_input {
    cd_tensor values, gradient;
};

inline loss_input loss_input_of(const cd_call *call, int input)
{
    return {call->in[input], call->in_gradient[input]};
}

/* -log probability[label], whose gradient is probability[k] - (k == label). */
static inline __device__ float softmax_loss(const loss_input &logits, int row, int label, float scale)
{
    int classes = logits.values.channels;
    int first = row * cd_blocks(classes);
    softmax all = softmax_of(classes, [&](int block) { return load(logits.values, first + block); });
    for (int block = 0; block < cd_blocks(classes); block++) {
        float8 values = load(logits.values, first + block);
        FOR_LANES (lane) {
            int k = block * CD_BLOCK + lane;
            values.at[lane] = k < classes ? scale * (all.probability(values.at[lane]) - (k == label)) : 0;
        }
        store(logits.gradient, first + block, values);
    }
    return logf(all.total) - (element(logits.values, row, label) - all.largest);
}

static inline __device__ float sigmoid_loss(const loss_input &logits, int row, int channel, bool target,
                                            float scale)
{
    float slope;
    float loss = cd_binary_cross_entropy(element(logits.values, row, channel), target, &slope);
    set_element(logits.gradient, row, channel, scale * slope);
    return loss;
}

/* Smooth L1, on `count` channels from the first. */
static inline __device__ float deltas_loss(const loss_input &deltas, int row, int first, const float *targets,
                                           int count, float beta, float scale)
{
    float sum = 0;
    for (int i = 0; i < count; i++) {
        float slope;
        sum += cd_smooth_l1_loss(element(deltas.values, row, first + i) - targets[i], beta, &slope);
        set_element(deltas.gradient, row, first + i, scale * slope);
    }
    return sum;
}

#endif
