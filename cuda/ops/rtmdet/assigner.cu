/* DynamicSoftLabelAssigner without its priors x instances x classes tensor: a block finds each instance's
 * cheapest priors, and each prior counts its claims. */
#include "ops/rtmdet/head.cuh"

static __global__ void prepare_priors(IN_PLACE loss_problem p)
{
    const cp_batch &batch = p.step->batch;
    FOR_EACH (i, batch.instance_count)
        p.work.matched[i] = 0;
    FOR_EACH (index, p.images * p.priors) {
        int image = index / p.priors;
        cd_prior prior = cd_prior_at(&p.head, index % p.priors);
        bool inside = false;
        for (int i = batch.offsets[image]; i < batch.offsets[image + 1] && !inside; i++) {
            const float *box = batch.boxes + 4 * i;
            inside = prior.x > box[0] && prior.y > box[1] && prior.x < box[2] && prior.y < box[3];
        }
        p.work.candidate[index] = inside && cd_prior_counts(&batch, image, prior);
        p.work.claims[index] = 0;
        p.work.instance[index] = CD_NONE;
        decode_box(p.head, image, prior, p.work.boxes + 4 * index);
        float background = 0, unused;
        for (int k = 0; inside && k < p.head.scores[0].channels; k++)
            background += cd_focal_loss(
                element(p.head.scores[prior.level], prior_row(p.head, image, prior), k), 0, &unused);
        p.work.background[index] = background;
    }
}

static __device__ float iou_of(const loss_problem &p, int index, int instance)
{
    return cd_iou(p.work.boxes + 4 * index, p.step->batch.boxes + 4 * instance);
}

static __device__ float cost_of(const loss_problem &p, int index, int instance)
{
    const cp_batch &batch = p.step->batch;
    cd_prior prior = cd_prior_at(&p.head, index % p.priors);
    float shift = batch.has_mask[instance] ? 0.5F : 0; /* MMDetection's centre of mass is in pixel indices */
    float dx = prior.x - (batch.centers[2 * instance] - shift);
    float dy = prior.y - (batch.centers[2 * instance + 1] - shift);
    float logit = element(p.head.scores[prior.level], prior_row(p.head, index / p.priors, prior),
                          p.class_of_label[batch.labels[instance]]);
    return cd_match_cost(p.work.background[index], logit, iou_of(p, index, instance),
                         sqrtf(dx * dx + dy * dy) / prior.stride);
}

static __global__ void claim_priors(IN_PLACE loss_problem p)
{
    const cp_batch &batch = p.step->batch;
    int image = 0;
    for (int instance = blockIdx.x; instance < batch.instance_count; instance += gridDim.x) {
        while (instance >= batch.offsets[image + 1])
            image++;
        int first = image * p.priors;
        float overlaps = 0;
        visit_lowest(
            p.priors, p.step->loss_options.top_k,
            [&](int i) {
                float iou = p.work.candidate[first + i] ? iou_of(p, first + i, instance) : 0;
                return iou > 0 ? rank_of(-iou, i) : NO_RANK;
            },
            [&](rank ranked) { overlaps -= ranked_value(ranked); });
        visit_lowest(
            p.priors, overlaps >= 1 ? (int)fminf(overlaps, CD_MAX_TOP_K) : 1,
            [&](int i) {
                return p.work.candidate[first + i] ? rank_of(cost_of(p, first + i, instance), i) : NO_RANK;
            },
            [&](rank ranked) {
                if (threadIdx.x == 0) {
                    atomicAdd(&p.work.claims[first + ranked_index(ranked)], 1);
                    atomicMax(&p.work.instance[first + ranked_index(ranked)], instance);
                }
            });
    }
}

/* A prior that is claimed twice goes to the cheapest of all instances, whether that claimed it or not. */
static __global__ void resolve_claims(IN_PLACE loss_problem p)
{
    const int32_t *offsets = p.step->batch.offsets;
    FOR_EACH (index, p.images * p.priors) {
        int image = index / p.priors;
        int owner = p.work.instance[index];
        if (p.work.claims[index] > 1) {
            float least = INFINITY;
            owner = offsets[image];
            for (int instance = offsets[image]; instance < offsets[image + 1]; instance++) {
                float cost = cost_of(p, index, instance);
                if (cost < least) {
                    least = cost;
                    owner = instance;
                }
            }
        }
        p.work.instance[index] = owner;
        p.work.iou[index] = owner == CD_NONE ? 0 : iou_of(p, index, owner);
        if (owner != CD_NONE)
            atomicMax(&p.work.matched[owner], 1);
    }
}

/* One block counts the positives, and lists those that get a mask loss. */
static __global__ void __launch_bounds__(MOST_THREADS) list_positives(IN_PLACE loss_problem p)
{
    const cp_batch &batch = p.step->batch;
    const cd_loss_options &options = p.step->loss_options;
    int count = p.images * p.priors;
    int positives = 0;
    int unmatched = 0;
    int listed = 0;
    int masks;
    auto priority_of = [&](int index) {
        int instance = p.work.instance[index];
        return instance != CD_NONE && batch.has_mask[instance]
                   ? rank_of_bits(cd_mask_priority(options.random, index), index)
                   : NO_RANK;
    };
    rank limit = options.max_masks ? limit_of_lowest(count, options.max_masks, priority_of) : NO_RANK - 1;
    share own = share_of(count);
    double ious = 0;
    for (int index = own.first; index < own.end; index++) {
        ious += p.work.iou[index];
        positives += p.work.instance[index] != CD_NONE;
        listed += priority_of(index) <= limit;
    }
    int at = block_offset(listed, &masks);
    for (int index = own.first; index < own.end; index++) {
        if (index % p.priors == 0)
            p.work.first_of[index / p.priors] = at;
        if (priority_of(index) <= limit)
            p.work.positives[at++] = index;
    }
    FOR_EACH (i, batch.instance_count)
        unmatched += !p.work.matched[i];
    ious = block_sum(ious);
    positives = block_sum(positives);
    unmatched = block_sum(unmatched);
    if (threadIdx.x == 0) {
        p.losses->positives = positives;
        p.losses->unmatched = unmatched;
        p.work.counts->masks = masks;
        p.work.first_of[p.images] = masks;
        p.work.shared[0] = ious;
        p.work.shared[1] = masks;
    }
}

static __global__ void compute_normalizers(cd_loss_counts *counts, const double *shared)
{
    counts->per_iou = (float)(1 / CP_MAX(shared[0], 1));
    counts->all_masks = max((int)shared[1], 1);
}

void cd_cuda_assign(cd_device *device, const loss_problem &p)
{
    LAUNCH_FOR_EACH(device, prepare_priors, p.images * p.priors, p);
    LAUNCH_FOR_EACH(device, claim_priors, device->capacity.instances * THREADS, p);
    LAUNCH_FOR_EACH(device, resolve_claims, p.images * p.priors, p);
    LAUNCH(device, list_positives, 1, MOST_THREADS, p);
    if (cd_is_distributed(&device->capacity))
        cd_cuda_all_reduce(device, p.work.shared, 2, true);
    LAUNCH(device, compute_normalizers, 1, 1, p.work.counts, p.work.shared);
}
