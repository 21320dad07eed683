/* For kernels that make or move lists of RoIs. */
#ifndef CD_CUDA_OPS_ROIS_ROI_LISTS_CUH
#define CD_CUDA_OPS_ROIS_ROI_LISTS_CUH

#include "kernel.cuh"

extern "C" {
#include "model/ops/rois/coders.h"
}

/* Where an image's RoIs start in a list without gaps, given each image's count. The grid's z is the image,
 * and one thread of the grid also sets the list's count. */
static inline __device__ cd_roi *join_images(cd_tensor list, const int *counts)
{
    int before = 0;
    for (unsigned image = 0; image < blockIdx.z; image++)
        before += counts[image];
    if (blockIdx.z == gridDim.z - 1 && blockIdx.x == 0 && threadIdx.x == 0)
        *cd_list_count(list) = before + counts[blockIdx.z];
    return cd_rois_of(list) + before;
}

/* `count` channels of a row, from the first. The rest of `deltas` are zeros. */
static inline __device__ void read_deltas(const cd_tensor &map, int row, int first, int count,
                                          float deltas[CD_MOST_DELTAS])
{
#pragma unroll
    for (int i = 0; i < CD_MOST_DELTAS; i++)
        deltas[i] = i < count ? element(map, row, first + i) : 0;
}

#endif
