/* Room for a GPU's sums over pixels, which blocks of threads leave as partial sums in the scratch. */
#ifndef CD_MODEL_OPS_GPU_SUMS_H
#define CD_MODEL_OPS_GPU_SUMS_H

#include "model/graph/tensor.h"

enum { CD_GPU_PARTS = 512 }; /* the most blocks that share a sum */

/* For so many sums of each of the tensor's channels. */
static inline size_t cd_gpu_sum_bytes(cd_tensor tensor, int sums)
{
    size_t parts = (size_t)CP_MAX(tensor.batch, (int)CD_GPU_PARTS);
    return (size_t)sums * parts * (size_t)cd_padded_channels(tensor.channels) * sizeof(float);
}

#endif
