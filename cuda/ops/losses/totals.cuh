/* What a loss's kernels share: its normaliser N, and the sums of its one or two terms over all blocks.
 *
 *   value[term] = (weight[term] / N) sum[term] */
#ifndef CD_CUDA_OPS_LOSSES_TOTALS_CUH
#define CD_CUDA_OPS_LOSSES_TOTALS_CUH

#include "block_order.cuh"
#include "reduce.cuh"

struct loss_totals {
    cd_gpu_loss_sums sums;
    unsigned *arrivals;
    const cd_loss_options *options;
    cd_losses *losses;
    int first_loss, terms;
    float weights[CD_GPU_LOSS_TERMS];
};

/* It also sends the call's options to the device. */
loss_totals cd_cuda_begin_loss(cd_device *device, const cd_call *call, const cd_gpu_loss_sums &sums,
                               float first_weight, float second_weight = 0);

/* Sums N over the ranks, once a kernel has left this rank's part of it. */
void cd_cuda_share_normalizer(cd_device *device, const loss_totals &totals);

/* Finds N, of which this rank has `each` for every item of a list, or just that many if `items` is NULL. */
void cd_cuda_find_normalizer(cd_device *device, const loss_totals &totals, const int *items, double each);

/* For a loss whose kernel writes only the gradients that are not zero. */
void cd_cuda_clear_input_gradients(cd_device *device, const cd_call *call);

static inline __device__ double share_of_term(const loss_totals &totals, int term)
{
    return totals.weights[term] / fmax(*totals.sums.normalizer, 1.0);
}

/* What the derivative of each summand is multiplied by. */
static inline __device__ float gradient_scale(const loss_totals &totals, int term)
{
    return (float)(cd_gradient_scale(totals.options) * share_of_term(totals, term));
}

/* By every thread, with its own sums. The last block to finish adds up all the blocks', in their order. */
static inline __device__ void total_losses(const loss_totals &totals, double first, double second = 0)
{
    unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    for (int term = 0; term < totals.terms; term++) {
        double sum = block_sum(term == 0 ? first : second);
        if (threadIdx.x == 0)
            totals.sums.partial[term * blocks + block] = sum;
    }
    if (!arrives_last(totals.arrivals, blocks))
        return;
    for (int term = 0; term < totals.terms; term++) {
        double sum = block_sum_of(totals.sums.partial + term * blocks, blocks);
        if (threadIdx.x == 0)
            totals.losses->values[totals.first_loss + term] = share_of_term(totals, term) * sum;
    }
}

#endif
