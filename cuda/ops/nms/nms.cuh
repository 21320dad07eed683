/* NMS and soft-NMS on the GPU. A detector's kernel adds its candidates to their image's pool, in any order.
 */
#ifndef CD_CUDA_OPS_NMS_NMS_CUH
#define CD_CUDA_OPS_NMS_NMS_CUH

#include "select.cuh"

extern "C" {
#include "model/ops/nms.h"
}

struct nms_problem {
    cd_gpu_nms_work work;
    const cd_detect_options *options; /* on the device */
    int classes;
    bool rotated;
};

/* The part of the work that is for the block's image, which is the grid's z. */
static inline __device__ cd_gpu_nms_work pool_of_block(const cd_gpu_nms_work &all)
{
    size_t first = blockIdx.z * all.most_candidates;
    cd_gpu_nms_work pool = all;
    pool.counts += blockIdx.z;
    pool.candidates += first;
    pool.boxes += 4 * first;
    pool.labels += first;
    pool.parents += first;
    pool.places += first;
    pool.sizes += first;
    pool.starts += first;
    pool.roots += first;
    pool.members += first;
    pool.ranks += first;
    return pool;
}

/* `around` is the upright box around it. The work's counts are zeros before the first. */
static inline __device__ void add_candidate(const cd_gpu_nms_work &work, const cd_scored_box &found,
                                            const float around[4])
{
    cd_gpu_nms_work pool = pool_of_block(work);
    int i = atomicAdd(&pool.counts->candidates, 1);
    pool.candidates[i] = found;
    ((float4 *)pool.boxes)[i] = make_float4(around[0], around[1], around[2], around[3]);
    pool.labels[i] = found.label;
    pool.parents[i] = i;
    pool.sizes[i] = 0;
}

/* Lists each image's winners, best first, in [images, max_detections], with a count for each image. Among
 * equal scores the lower prior wins, and then the lower label. */
void cd_cuda_nms(cd_device *device, const nms_problem &problem, cd_scored_box *winners, int *counts);

#endif
