/* Bilinear sampling of a map, and what its backward pass needs in order to gather. */
#ifndef CD_CUDA_TAPS_CUH
#define CD_CUDA_TAPS_CUH

#include "kernel.cuh"
#include "model/ops/upsample.h"

static __device__ __forceinline__ void add_weighted(float8 &sum, const cd_tensor &tensor, place at,
                                                    float weight)
{
    if (weight == 0)
        return;
    float8 values = load(tensor, index_of(tensor, at));
    FOR_LANES (lane)
        sum.at[lane] += weight * values.at[lane];
}

static __device__ __forceinline__ void add_taps(float8 &sum, const cd_tensor &map, int image, cd_taps down,
                                                cd_taps across, int block)
{
#pragma unroll
    for (int corner = 0; corner < 4; corner++)
        add_weighted(sum, map, {image, down.at[corner / 2], across.at[corner % 2], block},
                     down.weight[corner / 2] * across.weight[corner % 2]);
}

static __device__ __forceinline__ float weight_on(cd_taps taps, int position)
{
    return (taps.at[0] == position ? taps.weight[0] : 0) + (taps.at[1] == position ? taps.weight[1] : 0);
}

struct span {
    int first, end;
};

#endif
