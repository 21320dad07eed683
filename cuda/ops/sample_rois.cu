/* A warp takes an instance and claims the RoIs that it overlaps, by atomicMax as the anchors' assigner does.
 * A block then samples each image. model/ops/sample_rois.h has the rules. In the kernels, the grid's z is the
 * image. */
#include "ops/rois/roi_lists.cuh"
#include "select.cuh"

extern "C" {
#include "model/ops/sample_rois.h"
}

/* RoIs tie when their IoUs are equal, so each product must round as it does on the CPU. */
#include "without_fma.cuh"

struct sampling_problem {
    cd_sample_rois_settings settings;
    cd_tensor in, out;
    cd_gpu_sample_rois_work work;
    const cp_batch *batch;
    const cd_loss_options *options;
    const int *class_of_label;
};

static __device__ cd_roi_candidates candidates_of_block(const sampling_problem &p)
{
    return cd_candidates_of_image(&p.settings, p.batch, p.in, p.work.claims, blockIdx.z);
}

static __device__ int *sample_of_block(const sampling_problem &p)
{
    return p.work.sampled + blockIdx.z * (p.out.height / gridDim.z);
}

/* ---- Assignment ---- */

/* By a warp. Calls `visit(iou, claim)` for the RoIs that overlap the box. */
template <typename Visit>
static __device__ void visit_rois(const cd_roi_candidates &all, const float box[5], Visit visit)
{
    for (int i = threadIdx.x % WARP; i < all.roi_count; i += WARP) {
        float iou = all.rois[i].is_truth ? 0 : cd_roi_iou(box, all.rois[i].box, all.settings->rotated);
        if (iou > 0)
            visit(iou, &all.claims[i]);
    }
}

static __global__ void WITH_SPARE_REGISTERS claim_rois(IN_PLACE sampling_problem p)
{
    cd_roi_candidates all = candidates_of_block(p);
    FOR_EACH_BY_WARP (number, all.instances) {
        int instance = all.first_instance + number;
        float box[5];
        cd_instance_box(p.batch, instance, p.settings.rotated, box);
        float best = 0;
        visit_rois(all, box, [&](float iou, cd_claim *claim) {
            best = fmaxf(best, iou);
            atomicMax(claim, cd_claim_by_iou(iou, instance));
        });
        best = warp_highest(best);
        if (!p.settings.assigner.matches_low_quality || best < p.settings.assigner.least_iou)
            continue;
        visit_rois(all, box, [&](float iou, cd_claim *claim) {
            if (iou == best)
                atomicMax(claim, cd_low_quality_claim(instance));
        });
    }
}

/* ---- Sampling ---- */

/* By a block. Lists up to `wanted` candidates of one kind, in the order of their numbers, and returns how
 * many. */
static __device__ int sample_kind(const sampling_problem &p, cd_sample_kind kind, int wanted, int *sampled)
{
    cd_roi_candidates all = candidates_of_block(p);
    cp_random random = cd_sampler_random(&p.settings.sampler, p.options->random, p.batch, all.image);
    int count = all.instances + all.roi_count;
    auto priority = [&](int candidate) {
        if (cd_kind_of_candidate(&all, candidate) != kind)
            return NO_RANK;
        return rank_of_bits(cd_sample_priority(random, candidate), candidate);
    };
    rank limit = limit_of_lowest(count, wanted, priority);
    auto is_listed = [&](int candidate) {
        if (priority(candidate) > limit)
            return false;
        return !p.settings.for_masks || p.batch->has_mask[cd_instance_of_candidate(&all, candidate)];
    };

    share own = share_of(count);
    int listed = 0;
    for (int candidate = own.first; candidate < own.end; candidate++)
        listed += is_listed(candidate);
    int total;
    sampled += block_offset(listed, &total);
    for (int candidate = own.first; candidate < own.end; candidate++)
        if (is_listed(candidate))
            *sampled++ = candidate;
    return total;
}

static __global__ void WITH_SPARE_REGISTERS sample_candidates(IN_PLACE sampling_problem p)
{
    const cd_sampler_settings &sampler = p.settings.sampler;
    int *sampled = sample_of_block(p);
    int count = sample_kind(p, CD_POSITIVES, sampler.positives, sampled);
    if (!p.settings.for_masks && count < sampler.samples)
        count += sample_kind(p, CD_NEGATIVES, sampler.samples - count, sampled + count);
    if (threadIdx.x == 0)
        p.work.counts[blockIdx.z] = count;
}

static __global__ void list_samples(IN_PLACE sampling_problem p)
{
    cd_roi_candidates all = candidates_of_block(p);
    const int *sampled = sample_of_block(p);
    cd_roi *rois = join_images(p.out, p.work.counts);
    FOR_EACH (i, p.work.counts[blockIdx.z])
        rois[i] = cd_roi_of_candidate(&all, sampled[i], p.class_of_label);
}

static void forward(cd_device *device, const cd_call *call)
{
    const cd_gpu_layout &layout = device->layout;
    sampling_problem p = {};
    p.settings = *(const cd_sample_rois_settings *)call->node->settings;
    p.in = call->in[0];
    p.out = call->out;
    cd_carve_gpu_sample_rois(&p.work, call, layout.scratch);
    p.batch = &layout.step->batch;
    p.options = &layout.step->loss_options;
    p.class_of_label = layout.class_of_label;
    int images = device->bound->shape.batch;
    dim3 by_instance(blocks_for(device, device->capacity.instances / images * WARP), 1, images);
    dim3 by_sample(blocks_for(device, p.out.height / images), 1, images);

    cd_cuda_send_loss_options(device, call->loss_options);
    cd_cuda_zero(device, p.work.claims, p.in.height * sizeof *p.work.claims);
    LAUNCH(device, claim_rois, by_instance, THREADS, p);
    LAUNCH(device, sample_candidates, dim3(1, 1, images), THREADS, p);
    LAUNCH(device, list_samples, by_sample, THREADS, p);
}

const cd_kernel cd_cuda_sample_rois = {.operation = "sample_rois", .forward = forward};
