/* The anchors are assigned and sorted into kinds, a radix selection samples each kind of each image, and one
 * kernel makes the losses of the sampled ones. model/ops/rpn_loss.h has the formulas. In the kernels, the
 * grid's z is the image, and from the selection on its y is the kind. */
#include "grid_select.cuh"
#include "ops/anchors/max_iou.cuh"
#include "ops/losses/pixel_losses.cuh"
#include "ops/losses/totals.cuh"

extern "C" {
#include "model/ops/rpn_loss.h"
}

struct rpn_sampling {
    cd_sampler_settings settings;
    cd_gpu_rpn_loss_work work;
    int anchors; /* of an image */
    const cp_batch *batch;
    const cd_loss_options *options;
};

struct rpn_problem {
    anchor_assignment assignment;
    rpn_sampling sampling;
    cd_rpn_coder coder;
    float beta;
    anchor_outputs outputs, gradients;
    loss_totals totals;
};

/* ---- Sampling ---- */

static __device__ int instance_of_anchor(const anchor_assignment &a, int anchor)
{
    return cd_instance_of_claim(claims_at(a, blockIdx.z, 0, 0)[anchor], &a.settings);
}

/* `usable` has the cells of each level and shape. */
static __device__ cd_sample_kind kind_of_anchor(const anchor_assignment &a, int anchor, const cp_rect *usable)
{
    int instance = instance_of_anchor(a, anchor);
    if (instance != CD_NEGATIVE)
        return instance >= 0 ? CD_POSITIVES : CD_SAMPLE_KINDS;
    cd_cell cell = cd_cell_at(&a.pyramid, anchor / a.anchors.shapes);
    cp_rect cells = usable[cell.level * a.anchors.shapes + anchor % a.anchors.shapes];
    int column = cell.x / cell.stride;
    int row = cell.y / cell.stride;
    if (column < cells.x1 || column >= cells.x2 || row < cells.y1 || row >= cells.y2)
        return CD_SAMPLE_KINDS;
    return cd_is_ignored_at(a.batch, blockIdx.z, (float)cell.x, (float)cell.y) ? CD_SAMPLE_KINDS
                                                                               : CD_NEGATIVES;
}

static __global__ void __launch_bounds__(THREADS)
    sort_into_kinds(IN_PLACE anchor_assignment a, IN_PLACE rpn_sampling sampling)
{
    __shared__ cp_rect usable[CD_MAX_LEVELS * CD_MAX_ANCHOR_SHAPES];
    for (int i = threadIdx.x; i < a.pyramid.levels * a.anchors.shapes; i += blockDim.x)
        usable[i] = usable_cells(a, blockIdx.z, i / a.anchors.shapes, i % a.anchors.shapes);
    __syncthreads();
    int negatives = 0;
    FOR_EACH (anchor, sampling.anchors) {
        cd_sample_kind kind = kind_of_anchor(a, anchor, usable);
        sampling.work.kinds[blockIdx.z * sampling.anchors + anchor] = (uint8_t)kind;
        negatives += kind == CD_NEGATIVES;
    }
    negatives = warp_sum(negatives);
    if (threadIdx.x % WARP == 0)
        atomicAdd(&sampling.work.negatives[blockIdx.z], negatives);
}

static __device__ int sampled_count(const rpn_sampling &sampling, int image, int kind)
{
    int positives = min(sampling.work.assigner.positives[image], sampling.settings.positives);
    if (kind == CD_POSITIVES)
        return positives;
    return min(sampling.work.negatives[image], sampling.settings.samples - positives);
}

/* The random priorities of an image's anchors of one kind. Those with the lowest are sampled. */
struct anchor_priorities {
    typedef rpn_sampling problem;

    const rpn_sampling &sampling;
    cp_random random;

    __device__ anchor_priorities(const rpn_sampling &of)
        : sampling(of), random(cd_sampler_random(&of.settings, of.options->random, of.batch, blockIdx.z))
    {
    }

    __device__ int count() const
    {
        return sampling.anchors;
    }

    __device__ int wanted() const
    {
        return sampled_count(sampling, blockIdx.z, blockIdx.y);
    }

    __device__ rank operator()(int anchor) const
    {
        if (sampling.work.kinds[blockIdx.z * sampling.anchors + anchor] != blockIdx.y)
            return NO_RANK;
        return rank_of_bits(cd_sample_priority(random, anchor), anchor);
    }
};

/* By one warp. It leaves this rank's part of N. */
static __global__ void count_samples(IN_PLACE rpn_sampling sampling, loss_totals totals)
{
    int sampled = 0;
    FOR_EACH (image, sampling.batch->size)
        sampled +=
            sampled_count(sampling, image, CD_POSITIVES) + sampled_count(sampling, image, CD_NEGATIVES);
    sampled = warp_sum(sampled);
    if (threadIdx.x != 0)
        return;
    *totals.sums.normalizer = sampled;
    totals.losses->unmatched = sampling.batch->instance_count - *sampling.work.assigner.matched;
}

/* ---- The losses ---- */

static __device__ float box_loss(const rpn_problem &p, cd_cell cell, int shape, int instance, float scale)
{
    float anchor[4], box[5], targets[CD_MOST_DELTAS];
    cd_anchor_box(p.coder.anchors.sides[shape], cell.stride, cell.x, cell.y, anchor);
    cd_instance_box(p.assignment.batch, instance, p.coder.rotated, box);
    cd_encode_from_anchor(&p.coder, anchor, box, targets);
    loss_input deltas = {p.outputs.deltas[cell.level], p.gradients.deltas[cell.level]};
    int row = row_at(deltas.values, blockIdx.z, cell.pixel);
    int count = cd_rpn_delta_count(&p.coder);
    return deltas_loss(deltas, row, count * shape, targets, count, p.beta, scale);
}

static __global__ void WITH_SPARE_REGISTERS sampled_anchor_losses(IN_PLACE rpn_problem p)
{
    const anchor_assignment &a = p.assignment;
    float class_scale = gradient_scale(p.totals, CD_RPN_LOSS_CLS);
    float box_scale = gradient_scale(p.totals, CD_RPN_LOSS_BBOX);
    bool is_positive = blockIdx.y == CD_POSITIVES;
    double classes = 0, boxes = 0;
    visit_selected(anchor_priorities(p.sampling), p.sampling.work.passes, [&](rank ranked) {
        int anchor = ranked_index(ranked);
        int shape = anchor % a.anchors.shapes;
        cd_cell cell = cd_cell_at(&a.pyramid, anchor / a.anchors.shapes);
        loss_input logits = {p.outputs.scores[cell.level], p.gradients.scores[cell.level]};
        int row = row_at(logits.values, blockIdx.z, cell.pixel);
        classes += sigmoid_loss(logits, row, shape, is_positive, class_scale);
        if (is_positive)
            boxes += box_loss(p, cell, shape, instance_of_anchor(a, anchor), box_scale);
    });
    total_losses(p.totals, classes, boxes);
}

static rpn_problem problem_of(cd_device *device, const cd_call *call)
{
    const cd_rpn_loss_settings &settings = *(const cd_rpn_loss_settings *)call->node->settings;
    int levels = cd_rpn_levels(call);
    cd_gpu_rpn_loss_work work;
    cd_carve_gpu_rpn_loss(&work, call, device->layout.scratch);
    rpn_problem p = {};
    p.assignment =
        assignment_of(device, call, levels, settings.assigner, settings.coder.anchors, work.assigner);
    p.assignment.rotated = settings.coder.rotated;
    p.coder = settings.coder;
    p.beta = settings.beta;
    p.outputs = anchor_outputs_of(call->in, levels);
    p.gradients = anchor_outputs_of(call->in_gradient, levels);
    p.totals = cd_cuda_begin_loss(device, call, work.sums, settings.class_weight, settings.box_weight);
    p.sampling.settings = settings.sampler;
    p.sampling.work = work;
    p.sampling.anchors = cd_pyramid_cells(&p.assignment.pyramid) * settings.coder.anchors.shapes;
    p.sampling.batch = p.assignment.batch;
    p.sampling.options = p.totals.options;
    return p;
}

static void backward(cd_device *device, const cd_call *call)
{
    rpn_problem p = problem_of(device, call);
    const cd_gpu_rpn_loss_work &work = p.sampling.work;
    int images = p.assignment.images;
    int blocks = CP_MIN(blocks_to_select(device, p.sampling.anchors), work.most_blocks);
    dim3 by_kind(blocks, CD_SAMPLE_KINDS, images);
    cd_cuda_zero(device, work.passes, work.counting_bytes);
    cd_cuda_clear_input_gradients(device, call);
    cd_cuda_assign_anchors(device, p.assignment);
    LAUNCH(device, sort_into_kinds, dim3(blocks, 1, images), THREADS, p.assignment, p.sampling);
    LAUNCH(device, count_samples, 1, WARP, p.sampling, p.totals);
    cd_cuda_share_normalizer(device, p.totals);
    select_in_grid<anchor_priorities>(device, by_kind, p.sampling, work.passes);
    LAUNCH(device, sampled_anchor_losses, by_kind, THREADS, p);
}

const cd_kernel cd_cuda_rpn_loss = {.operation = "rpn_loss", .backward = backward};
