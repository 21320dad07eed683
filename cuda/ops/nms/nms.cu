/* A candidate changes only those of its label whose IoU with it is over the threshold. So the connected
 * components of that relation, the clusters, are independent: each runs the greedy algorithm in its own
 * block, and their winners are then sorted together. That is exactly the serial result, for soft-NMS too, and
 * memory is linear in the candidates. In all kernels, the grid's z is the image. */
#include "ops/nms/nms.cuh"

enum { SMALL_CLUSTER = 256 }; /* the most candidates that one warp takes */

/* ---- Clusters, by union-find. A parent has a lower index, and a root is its own. ---- */

/* It halves the path. Other threads may do so at the same time, since any ancestor will do as a parent. */
static __device__ int find_root(volatile int *parents, int i)
{
    for (int parent = parents[i]; parent != i; parent = parents[i]) {
        int grandparent = parents[parent];
        if (grandparent != parent)
            parents[i] = grandparent;
        i = grandparent;
    }
    return i;
}

static __device__ void unite(int *parents, int a, int b)
{
    for (;;) {
        a = find_root(parents, a);
        b = find_root(parents, b);
        if (a == b || atomicCAS(&parents[max(a, b)], max(a, b), min(a, b)) == max(a, b))
            return;
    }
}

/* A warp compares each candidate with all before it. A cluster that is too large does no harm, so rotated
 * boxes are linked whenever the upright ones around them meet. */
static __global__ void __launch_bounds__(THREADS) link_overlaps(IN_PLACE nms_problem p)
{
    cd_gpu_nms_work pool = pool_of_block(p.work);
    const float4 *boxes = (const float4 *)pool.boxes;
    /* The suppression may round an IoU differently. */
    float threshold = p.rotated ? 0 : 0.999F * p.options->iou_threshold;
    FOR_EACH_BY_WARP (i, pool.counts->candidates) {
        float4 a = boxes[i];
        int label = pool.labels[i];
        for (int j = threadIdx.x % WARP; j < i; j += WARP) {
            float4 b = boxes[j];
            if (b.x >= a.z || b.z <= a.x || b.y >= a.w || b.w <= a.y || pool.labels[j] != label)
                continue;
            float own[4] = {a.x, a.y, a.z, a.w};
            float other[4] = {b.x, b.y, b.z, b.w};
            if (cd_iou(own, other) > threshold)
                unite(pool.parents, i, j);
        }
    }
}

static __global__ void count_members(IN_PLACE nms_problem p)
{
    cd_gpu_nms_work pool = pool_of_block(p.work);
    FOR_EACH (i, pool.counts->candidates)
        pool.places[i] = atomicAdd(&pool.sizes[find_root(pool.parents, i)], 1);
}

static __global__ void place_clusters(IN_PLACE nms_problem p)
{
    cd_gpu_nms_work pool = pool_of_block(p.work);
    FOR_EACH (i, pool.counts->candidates) {
        if (pool.sizes[i] == 0)
            continue;
        pool.starts[i] = atomicAdd(&pool.counts->members, pool.sizes[i]);
        pool.roots[atomicAdd(&pool.counts->clusters, 1)] = i;
    }
}

static __global__ void gather_members(IN_PLACE nms_problem p)
{
    cd_gpu_nms_work pool = pool_of_block(p.work);
    FOR_EACH (i, pool.counts->candidates)
        pool.members[pool.starts[find_root(pool.parents, i)] + pool.places[i]] = pool.candidates[i];
}

/* ---- Suppression ---- */

static __device__ rank rank_of_candidate(const nms_problem &p, const cd_scored_box &candidate)
{
    return rank_of(-candidate.score, candidate.prior * p.classes + candidate.label);
}

template <bool ROTATED> static __device__ float iou_of(const cd_scored_box &a, const cd_scored_box &b)
{
    return ROTATED ? cd_detection_iou(&a, &b) : cd_iou(a.box, b.box);
}

/* By a block, in which each thread keeps to its own members. A label of CD_NONE marks those that are gone.
 * The winners take the place of the candidates, which have all been copied. */
template <bool ROTATED>
static __device__ void suppress_in_cluster(const nms_problem &p, const cd_gpu_nms_work &pool,
                                           cd_scored_box *members, int size)
{
    __shared__ cd_scored_box winner;
    for (int winners = 0; winners < p.options->max_detections; winners++) {
        rank own = NO_RANK;
        int best = 0;
        for (int i = threadIdx.x; i < size; i += blockDim.x) {
            if (members[i].label == CD_NONE)
                continue;
            cd_scored_box other = members[i];
            bool survives =
                winners == 0 || cd_survives_overlap(&other, iou_of<ROTATED>(other, winner), p.options);
            if (survives)
                members[i].score = other.score;
            else
                members[i].label = CD_NONE;
            rank ranked = survives ? rank_of_candidate(p, other) : NO_RANK;
            if (ranked < own) {
                own = ranked;
                best = i;
            }
        }
        rank lowest = block_lowest(own);
        if (lowest == NO_RANK)
            return;
        if (own == lowest) {
            winner = members[best];
            members[best].label = CD_NONE;
            int place = atomicAdd(&pool.counts->winners, 1);
            pool.candidates[place] = winner;
            pool.ranks[place] = lowest;
        }
        __syncthreads();
    }
}

/* Rotated IoU needs more registers than the largest block leaves a thread. */
template <bool ROTATED> constexpr int threads_for_cluster = ROTATED ? THREADS : MOST_THREADS;

/* It takes the clusters whose size is from `least` to `most`. */
template <bool ROTATED>
static __global__ void __launch_bounds__(threads_for_cluster<ROTATED>)
    suppress(IN_PLACE nms_problem p, int least, int most)
{
    cd_gpu_nms_work pool = pool_of_block(p.work);
    for (int cluster = blockIdx.x; cluster < pool.counts->clusters; cluster += gridDim.x) {
        int root = pool.roots[cluster];
        int size = pool.sizes[root];
        if (size >= least && size <= most)
            suppress_in_cluster<ROTATED>(p, pool, pool.members + pool.starts[root], size);
    }
}

/* A warp finds each winner's place in the list, by counting the better ones. */
static __global__ void __launch_bounds__(THREADS)
    sort_winners(IN_PLACE nms_problem p, cd_scored_box *lists, int *counts)
{
    cd_gpu_nms_work pool = pool_of_block(p.work);
    int winners = pool.counts->winners;
    int kept = min(winners, p.options->max_detections);
    if (blockIdx.x == 0 && threadIdx.x == 0)
        counts[blockIdx.z] = kept;
    FOR_EACH_BY_WARP (i, winners) {
        int better = 0;
        for (int j = threadIdx.x % WARP; j < winners; j += WARP)
            better += pool.ranks[j] < pool.ranks[i];
        better = warp_sum(better);
        if (better < kept && threadIdx.x % WARP == 0)
            lists[blockIdx.z * p.options->max_detections + better] = pool.candidates[i];
    }
}

template <bool ROTATED> static void suppress_in_all_clusters(cd_device *device, const nms_problem &p)
{
    dim3 many(32 * device->multiprocessors, 1, p.work.images);
    dim3 few(device->multiprocessors, 1, p.work.images);
    LAUNCH(device, suppress<ROTATED>, many, WARP, p, 1, (int)SMALL_CLUSTER);
    LAUNCH(device, suppress<ROTATED>, few, threads_for_cluster<ROTATED>, p, SMALL_CLUSTER + 1, INT32_MAX);
}

void cd_cuda_nms(cd_device *device, const nms_problem &p, cd_scored_box *winners, int *counts)
{
    dim3 by_thread(blocks_for(device, p.work.most_candidates), 1, p.work.images);
    dim3 by_warp(blocks_for(device, p.work.most_candidates * WARP), 1, p.work.images);
    LAUNCH(device, link_overlaps, by_warp, THREADS, p);
    LAUNCH(device, count_members, by_thread, THREADS, p);
    LAUNCH(device, place_clusters, by_thread, THREADS, p);
    LAUNCH(device, gather_members, by_thread, THREADS, p);
    if (p.rotated)
        suppress_in_all_clusters<true>(device, p);
    else
        suppress_in_all_clusters<false>(device, p);
    LAUNCH(device, sort_winners, by_warp, THREADS, p, winners, counts);
}
