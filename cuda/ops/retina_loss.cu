/* The focal and L1 losses with their gradients, in one pass over the head's outputs once the anchors are
 * assigned. model/ops/retina_loss.h has the formulas. */
#include "ops/anchors/max_iou.cuh"
#include "ops/losses/totals.cuh"

extern "C" {
#include "model/ops/retina_loss.h"
}

struct retina_problem {
    anchor_assignment assignment;
    cd_retina_loss_settings settings;
    anchor_outputs outputs, gradients;
    loss_totals totals;
    const int *class_of_label;
};

/* By one warp. It leaves this rank's part of N. */
static __global__ void find_normalizer(IN_PLACE retina_problem p)
{
    const anchor_assignment &a = p.assignment;
    int positives = 0, without_positives = 0;
    FOR_EACH (image, a.images) {
        positives += a.work.positives[image];
        without_positives += a.work.positives[image] == 0;
    }
    positives = warp_sum(positives);
    without_positives = warp_sum(without_positives);
    if (threadIdx.x != 0)
        return;
    *p.totals.sums.normalizer = positives + without_positives;
    p.totals.losses->positives = positives;
    p.totals.losses->unmatched = a.batch->instance_count - *a.work.matched;
}

static __device__ cd_cell cell_of(const cd_pyramid &pyramid, int level, place at)
{
    int stride = pyramid.strides[level];
    return {level, at.y * pyramid.widths[level] + at.x, at.x * stride, at.y * stride, stride};
}

/* These two take one vector of a level, store its gradient times `scale`, and return its loss. */
static __device__ float class_loss(const retina_problem &p, int level, int index, float scale)
{
    const anchor_assignment &a = p.assignment;
    const cd_tensor &scores = p.outputs.scores[level];
    int classes = scores.channels / a.anchors.shapes;
    place at = place_of(scores, index);
    cd_cell cell = cell_of(a.pyramid, level, at);
    const cd_claim *claims = claims_at(a, at.image, level, cell.pixel);
    bool is_background = cd_cell_is_background(&a.pyramid, cell, a.batch, at.image);
    float8 logits = load(scores, index);
    float8 gradient = {};
    float sum = 0;
#pragma unroll
    FOR_LANES (lane) {
        int channel = at.block * CD_BLOCK + lane;
        if (channel >= scores.channels)
            continue;
        int instance = cd_instance_of_claim(claims[channel / classes], &a.settings);
        if (instance == CD_NEITHER || (instance == CD_NEGATIVE && !is_background))
            continue;
        bool is_own = instance >= 0 && channel % classes == p.class_of_label[a.batch->labels[instance]];
        float slope;
        sum += cd_binary_focal_loss(logits.at[lane], is_own, p.settings.gamma, p.settings.alpha, &slope);
        gradient.at[lane] = scale * slope;
    }
    store(p.gradients.scores[level], index, gradient);
    return sum;
}

static __device__ float box_loss(const retina_problem &p, int level, int index, float scale)
{
    enum { SHAPES_IN_A_VECTOR = CD_BLOCK / 4 };
    const anchor_assignment &a = p.assignment;
    place at = place_of(p.outputs.deltas[level], index);
    cd_cell cell = cell_of(a.pyramid, level, at);
    const cd_claim *claims = claims_at(a, at.image, level, cell.pixel);
    float8 deltas = load(p.outputs.deltas[level], index);
    float8 gradient = {};
    float sum = 0;
#pragma unroll
    for (int part = 0; part < SHAPES_IN_A_VECTOR; part++) {
        int shape = at.block * SHAPES_IN_A_VECTOR + part;
        if (shape >= a.anchors.shapes)
            continue;
        int instance = cd_instance_of_claim(claims[shape], &a.settings);
        if (instance < 0)
            continue;
        float anchor[4], targets[4];
        cd_anchor_box(a.anchors.sides[shape], cell.stride, cell.x, cell.y, anchor);
        cd_encode_deltas(anchor, a.batch->boxes + 4 * instance, a.anchors.delta_stds, targets);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float slope;
            sum += cd_smooth_l1_loss(deltas.at[4 * part + i] - targets[i], p.settings.beta, &slope);
            gradient.at[4 * part + i] = scale * slope;
        }
    }
    store(p.gradients.deltas[level], index, gradient);
    return sum;
}

static __global__ void __launch_bounds__(THREADS) anchor_losses(IN_PLACE retina_problem p)
{
    float class_scale = gradient_scale(p.totals, CD_RETINA_LOSS_CLS);
    float box_scale = gradient_scale(p.totals, CD_RETINA_LOSS_BBOX);
    double classes = 0, boxes = 0;
    for (int level = 0; level < p.assignment.pyramid.levels; level++) {
        FOR_EACH (i, vectors_of(p.outputs.scores[level]))
            classes += class_loss(p, level, i, class_scale);
        FOR_EACH (i, vectors_of(p.outputs.deltas[level]))
            boxes += box_loss(p, level, i, box_scale);
    }
    total_losses(p.totals, classes, boxes);
}

static retina_problem problem_of(cd_device *device, const cd_call *call)
{
    const cd_gpu_layout &layout = device->layout;
    int levels = cd_retina_levels(call);
    cd_gpu_retina_loss_work work;
    cd_carve_gpu_retina_loss(&work, call, layout.scratch);
    retina_problem p = {};
    p.settings = *(const cd_retina_loss_settings *)call->node->settings;
    p.assignment =
        assignment_of(device, call, levels, p.settings.assigner, p.settings.anchors, work.assigner);
    p.outputs = anchor_outputs_of(call->in, levels);
    p.gradients = anchor_outputs_of(call->in_gradient, levels);
    p.totals = cd_cuda_begin_loss(device, call, work.sums, p.settings.class_weight, p.settings.box_weight);
    p.class_of_label = layout.class_of_label;
    return p;
}

static void backward(cd_device *device, const cd_call *call)
{
    retina_problem p = problem_of(device, call);
    cd_cuda_assign_anchors(device, p.assignment);
    LAUNCH(device, find_normalizer, 1, WARP, p);
    cd_cuda_share_normalizer(device, p.totals);
    LAUNCH(device, anchor_losses, blocks_for_sum(device, vectors_of(call->in[0])), THREADS, p);
}

const cd_kernel cd_cuda_retina_loss = {.operation = "retina_loss", .backward = backward};
