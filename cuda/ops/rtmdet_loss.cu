/* RTMDet's class and box losses. The backward pass also launches the assigner and the mask loss. */
#include "ops/rtmdet/head.cuh"

static __device__ float class_loss(const loss_problem &p, const cd_head &gradients, int index, cd_prior prior)
{
    const cp_batch &batch = p.step->batch;
    const cd_tensor &scores = p.head.scores[prior.level];
    int image = index / p.priors;
    int instance = p.work.instance[index];
    int blocks = cd_blocks(scores.channels);
    int first = prior_row(p.head, image, prior) * blocks;
    bool counts = instance != CD_NONE ||
                  (cd_prior_counts(&batch, image, prior) && !cd_prior_ignored(&batch, &p.head, image, prior));
    int own = instance == CD_NONE ? (int)CD_NONE : p.class_of_label[batch.labels[instance]];
    float sum = 0;
    float scale = per_iou(p) * loss_scale(p);
    for (int block = 0; block < blocks; block++) {
        float8 logits = load(scores, first + block);
        float8 gradient = {};
#pragma unroll
        FOR_LANES (lane) {
            int k = block * CD_BLOCK + lane;
            if (counts && k < scores.channels)
                sum += cd_focal_loss(logits.at[lane], k == own ? p.work.iou[index] : 0, &gradient.at[lane]);
            gradient.at[lane] *= scale;
        }
        store(gradients.scores[prior.level], first + block, gradient);
    }
    return sum;
}

static __device__ float box_loss(const loss_problem &p, const cd_head &gradients, int index, cd_prior prior)
{
    int instance = p.work.instance[index];
    int row = prior_row(p.head, index / p.priors, prior);
    float8 gradient = {};
    float loss = 0;
    if (instance != CD_NONE) {
        float8 sides = load(p.head.boxes[prior.level], row);
        float by_side[4];
        float weight = CD_BOX_LOSS_WEIGHT * p.work.iou[index];
        loss = weight * cd_giou_loss(p.work.boxes + 4 * index, p.step->batch.boxes + 4 * instance, by_side);
        weight *= per_iou(p) * loss_scale(p) * prior.stride;
        for (int side = 0; side < 4; side++)
            gradient.at[side] = sides.at[side] > 0 ? by_side[side] * (side < 2 ? -weight : weight) : 0;
    }
    store(gradients.boxes[prior.level], row, gradient);
    return loss;
}

/* The class and box gradients. Each block leaves its sums of all three losses. */
static __global__ void prior_losses(IN_PLACE loss_problem p, IN_PLACE cd_head gradients)
{
    double classes = 0, boxes = 0, masks = 0;
    FOR_EACH (index, p.images * p.priors) {
        cd_prior prior = cd_prior_at(&p.head, index % p.priors);
        classes += class_loss(p, gradients, index, prior);
        boxes += box_loss(p, gradients, index, prior);
        masks += p.work.dice[index];
    }
    classes = block_sum(classes);
    boxes = block_sum(boxes);
    masks = block_sum(masks);
    if (threadIdx.x == 0) {
        p.work.partial[3 * blockIdx.x] = classes;
        p.work.partial[3 * blockIdx.x + 1] = boxes;
        p.work.partial[3 * blockIdx.x + 2] = masks;
    }
}

static __global__ void total_losses(IN_PLACE loss_problem p, int parts, double *values)
{
    double classes = 0, boxes = 0, masks = 0;
    FOR_EACH (part, parts) {
        classes += p.work.partial[3 * part];
        boxes += p.work.partial[3 * part + 1];
        masks += p.work.partial[3 * part + 2];
    }
    classes = block_sum(classes);
    boxes = block_sum(boxes);
    masks = block_sum(masks);
    if (threadIdx.x == 0) {
        values[CD_LOSS_CLS] = classes * per_iou(p);
        values[CD_LOSS_BBOX] = boxes * per_iou(p);
        values[CD_LOSS_MASK] = masks * CD_MASK_LOSS_WEIGHT / all_masks(p);
    }
}

static loss_problem problem_of(const cd_device *device, const cd_call *call)
{
    loss_problem p = {};
    p.head = cd_head_of(call->in, CD_BOX_OUTPUTS | CD_MASK_OUTPUTS);
    cd_carve_gpu_loss_work(&p.work, call, device->own[call->node_number]);
    p.step = device->layout.step;
    p.class_of_label = device->layout.class_of_label;
    p.losses = &device->layout.results->losses;
    p.images = p.head.mask_features.batch;
    p.priors = cd_head_priors(&p.head);
    return p;
}

static void backward(cd_device *device, const cd_call *call)
{
    loss_problem p = problem_of(device, call);
    cd_head gradients = cd_head_of(call->in_gradient, CD_BOX_OUTPUTS | CD_MASK_OUTPUTS);
    int parts = blocks_for_sum(device, p.images * p.priors);
    cd_cuda_send_loss_options(device, call->loss_options);
    cd_cuda_assign(device, p);
    cd_cuda_mask_loss(device, p, gradients);
    LAUNCH(device, prior_losses, parts, THREADS, p, gradients);
    LAUNCH(device, total_losses, 1, THREADS, p, parts, p.losses->values + call->node->first_loss);
}

const cd_kernel cd_cuda_rtmdet_loss = {.operation = "rtmdet_loss", .backward = backward};
