/* DynamicSoftLabelAssigner without its priors x instances x classes tensor: a block finds each instance's
 * cheapest priors, and each prior counts its claims. */
#include "ops/rtmdet/head.cuh"

static __global__ void prepare_priors(IN_PLACE loss_problem p)
{
    const cp_batch &batch = p.step->batch;
    if (blockIdx.x == 0 && threadIdx.x == 0)
        *p.work.counts = {};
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
        p.work.dice[index] = 0;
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

static_assert(CD_MAX_TOP_K <= (int)WARP, "find_lowest keeps a rank in each lane");

/* A block for each instance, which claims its k cheapest priors. k is the sum of its top_k IoUs, at least 1.
 */
static __global__ void __launch_bounds__(THREADS) claim_priors(IN_PLACE loss_problem p)
{
    __shared__ rank best[WARP];
    const cp_batch &batch = p.step->batch;
    int top_k = p.step->loss_options.top_k;
    int image = 0;
    for (int instance = blockIdx.x; instance < batch.instance_count; instance += gridDim.x) {
        while (instance >= batch.offsets[image + 1])
            image++;
        int first = image * p.priors;
        auto by_iou = [&](int i) {
            float iou = p.work.candidate[first + i] ? iou_of(p, first + i, instance) : 0;
            return iou > 0 ? rank_of(-iou, i) : NO_RANK;
        };
        auto by_cost = [&](int i) {
            return p.work.candidate[first + i] ? rank_of(cost_of(p, first + i, instance), i) : NO_RANK;
        };
        find_lowest(p.priors, top_k, by_iou, best);
        float overlaps = 0;
        for (int i = 0; i < top_k && best[i] != NO_RANK; i++)
            overlaps -= ranked_value(best[i]);
        find_lowest(p.priors, overlaps >= 1 ? (int)fminf(overlaps, CD_MAX_TOP_K) : 1, by_cost, best);
        if (threadIdx.x >= WARP || best[threadIdx.x] == NO_RANK)
            continue;
        int index = first + ranked_index(best[threadIdx.x]);
        int earlier_claims = atomicAdd(&p.work.claims[index], 1);
        if (earlier_claims == 0)
            p.work.instance[index] = instance;
        if (earlier_claims == 1)
            p.work.contested[atomicAdd(&p.work.counts->contested, 1)] = index;
    }
}

/* A prior that is claimed twice goes to the cheapest of all instances, whether that claimed it or not. A warp
 * takes each such prior, and its lanes share the instances. */
static __global__ void __launch_bounds__(THREADS) resolve_claims(IN_PLACE loss_problem p)
{
    int lane = threadIdx.x % WARP;
    FOR_EACH_BY_WARP (number, p.work.counts->contested) {
        int index = p.work.contested[number];
        const int32_t *instances = p.step->batch.offsets + index / p.priors;
        rank cheapest = rank_of(INFINITY, instances[0]);
        for (int instance = instances[0] + lane; instance < instances[1]; instance += WARP) {
            float cost = cost_of(p, index, instance);
            if (cost < INFINITY)
                cheapest = min(cheapest, rank_of(cost, instance));
        }
        cheapest = warp_lowest(cheapest);
        if (lane == 0)
            p.work.instance[index] = ranked_index(cheapest);
    }
}

/* Counts the positives, and lists those whose instance has a mask. Nothing depends on the list's order. Each
 * block leaves its sum of the IoUs. */
static __global__ void __launch_bounds__(THREADS) list_positives(IN_PLACE loss_problem p)
{
    cd_loss_counts *counts = p.work.counts;
    double ious = 0;
    FOR_EACH (index, p.images * p.priors) {
        int instance = p.work.instance[index];
        float iou = instance == CD_NONE ? 0 : iou_of(p, index, instance);
        p.work.iou[index] = iou;
        if (instance == CD_NONE)
            continue;
        ious += iou;
        atomicAdd(&counts->positives, 1);
        if (atomicMax(&p.work.matched[instance], 1) == 0)
            atomicAdd(&counts->matched, 1);
        if (p.step->batch.has_mask[instance])
            p.work.positives[atomicAdd(&counts->listed, 1)] = index;
    }
    ious = block_sum(ious);
    if (threadIdx.x == 0)
        p.work.partial[blockIdx.x] = ious;
}

/* One block adds those sums. If there are more than max_masks in the list, it finds which get a mask loss. */
static __global__ void __launch_bounds__(THREADS) total_positives(IN_PLACE loss_problem p, int parts)
{
    cd_loss_counts *counts = p.work.counts;
    int max_masks = p.step->loss_options.max_masks;
    int masks = max_masks ? min(counts->listed, max_masks) : counts->listed;
    auto priority_at = [&](int number) { return mask_priority(p, p.work.positives[number]); };
    rank last_priority =
        masks < counts->listed ? limit_of_lowest(counts->listed, masks, priority_at) : NO_RANK;
    double ious = block_sum_of(p.work.partial, parts);
    if (threadIdx.x == 0) {
        counts->last_priority = last_priority;
        p.losses->positives = counts->positives;
        p.losses->unmatched = p.step->batch.instance_count - counts->matched;
        p.work.shared[CD_SHARED_IOUS] = ious;
        p.work.shared[CD_SHARED_MASKS] = masks;
    }
}

void cd_cuda_assign(cd_device *device, const loss_problem &p)
{
    size_t priors = (size_t)p.images * p.priors;
    int parts = blocks_for_sum(device, priors);
    LAUNCH_FOR_EACH(device, prepare_priors, priors, p);
    LAUNCH_FOR_EACH(device, claim_priors, device->capacity.instances * THREADS, p);
    LAUNCH_FOR_EACH(device, resolve_claims, priors * WARP, p);
    LAUNCH(device, list_positives, parts, THREADS, p);
    LAUNCH(device, total_positives, 1, THREADS, p, parts);
    if (cd_is_distributed(&device->capacity))
        cd_cuda_all_reduce(device, p.work.shared, CD_SHARED_SUMS, true);
}
