/* Reading the network's outputs, for the losses and for prediction. */
#ifndef CD_CUDA_OPS_RTMDET_HEAD_CUH
#define CD_CUDA_OPS_RTMDET_HEAD_CUH

#include "select.cuh"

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
    return (float)cd_gradient_scale(&p.step->loss_options);
}

/* These two are of all ranks, once the assigner has run. */
static inline __device__ float per_iou(const loss_problem &p)
{
    return (float)(1 / CP_MAX(p.work.shared[CD_SHARED_IOUS], 1));
}

static inline __device__ int all_masks(const loss_problem &p)
{
    return max((int)p.work.shared[CD_SHARED_MASKS], 1);
}

static inline __device__ rank mask_priority(const loss_problem &p, int index)
{
    return rank_of_bits(cd_mask_priority(p.step->loss_options.random, index), index);
}

#endif
