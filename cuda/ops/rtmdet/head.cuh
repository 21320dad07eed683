/* Reading the network's outputs, for the losses and for prediction. */
#ifndef CD_CUDA_OPS_RTMDET_HEAD_CUH
#define CD_CUDA_OPS_RTMDET_HEAD_CUH

#include "reduce.cuh"

extern "C" {
#include "model/ops/rtmdet_loss.h"
}

static inline __device__ int prior_row(const cd_head &head, int image, cd_prior prior)
{
    return image * head.level_priors[prior.level] + prior.pixel;
}

static inline __device__ void decode_box(const cd_head &head, int image, cd_prior prior, float box[4])
{
    cd_box_of_sides(load(head.boxes[prior.level], prior_row(head, image, prior)).at, prior, box);
}

/* What the assigner and the losses work on. Their `index` of a prior runs over the whole batch. */
struct loss_problem {
    cd_head head;
    cd_gpu_loss_work work;
    const cd_gpu_step *step;
    const int *class_of_label;
    cd_losses *losses;
    int images, priors; /* of one image */
};

/* assigner.cu fills the work's assignment and counts, and mask_loss.cu the dice losses and their gradients.
 */
void cd_cuda_assign(cd_device *device, const loss_problem &p);
void cd_cuda_mask_loss(cd_device *device, const loss_problem &p, const cd_head &gradients);

static inline __device__ float loss_scale(const loss_problem &p)
{
    return p.step->loss_options.loss_scale > 0 ? p.step->loss_options.loss_scale : 1;
}

/* ---- A prior's mask ---- */

struct mask_activations {
    float inputs[CD_MASK_INPUTS], first[CD_HIDDEN], second[CD_HIDDEN];
};

/* Into shared memory, by the whole block, once it has finished with the last. */
static inline __device__ void share_kernel(const cd_head &head, int image, cd_prior prior, float *kernel)
{
    __syncthreads();
    for (int k = threadIdx.x; k < CD_KERNEL_FLOATS; k += blockDim.x)
        kernel[k] = element(head.kernels[prior.level], prior_row(head, image, prior), k);
    __syncthreads();
}

template <int INPUTS>
__device__ __forceinline__ void dense_relu(const float *weights, const float *biases, const float *in,
                                           float *out)
{
#pragma unroll
    for (int o = 0; o < CD_HIDDEN; o++) {
        float sum = biases[o];
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            sum += weights[o * INPUTS + i] * in[i];
        out[o] = sum < 0 ? 0 : sum;
    }
}

/* `x` and `y` are in pixels of the image. */
__device__ __forceinline__ float mask_logit(const float *kernel, cd_prior prior, int x, int y,
                                            const float8 &features, mask_activations &a)
{
    float per_unit = 1 / (8 * prior.stride);
    float logit = kernel[CD_BIAS_3];
    a.inputs[0] = (prior.x - (float)x) * per_unit;
    a.inputs[1] = (prior.y - (float)y) * per_unit;
    FOR_LANES (lane)
        a.inputs[2 + lane] = features.at[lane];
    dense_relu<CD_MASK_INPUTS>(kernel + CD_WEIGHTS_1, kernel + CD_BIASES_1, a.inputs, a.first);
    dense_relu<CD_HIDDEN>(kernel + CD_WEIGHTS_2, kernel + CD_BIASES_2, a.first, a.second);
#pragma unroll
    for (int i = 0; i < CD_HIDDEN; i++)
        logit += kernel[CD_WEIGHTS_3 + i] * a.second[i];
    return logit;
}

#endif
