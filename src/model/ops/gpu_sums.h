/* Room for a GPU's sums over pixels, which blocks of threads leave as partial sums in the scratch. */
#ifndef CD_MODEL_OPS_GPU_SUMS_H
#define CD_MODEL_OPS_GPU_SUMS_H

#include "base/memory.h"
#include "model/graph/operation.h"

enum { CD_GPU_PARTS = 512 }; /* the most blocks that share a sum */

/* For so many sums of each of the tensor's channels. */
static inline size_t cd_gpu_sum_bytes(cd_tensor tensor, int sums)
{
    size_t parts = (size_t)CP_MAX(tensor.batch, (int)CD_GPU_PARTS);
    return (size_t)sums * parts * (size_t)cd_padded_channels(tensor.channels) * sizeof(float);
}

/* ---- Of a loss operation ---- */

enum { CD_GPU_LOSS_TERMS = 2 }; /* the most values that one names */

typedef struct {
    double *normalizer; /* what the sums are divided by, once it is all-reduced */
    double *partial;    /* [term, block] */
} cd_gpu_loss_sums;

static inline void cd_carve_gpu_loss_sums(cd_gpu_loss_sums *sums, cp_carver *carver, size_t blocks)
{
    CP_CARVE(carver, sums->normalizer, 1);
    CP_CARVE(carver, sums->partial, cp_size_mul(CD_GPU_LOSS_TERMS, blocks));
}

/* For a loss that needs nothing else. Divides the scratch, which may be NULL, and returns its bytes. */
static inline size_t cd_carve_gpu_plain_loss(cd_gpu_loss_sums *sums, void *scratch)
{
    cp_carver carver = {(char *)scratch, 0, true};
    cd_carve_gpu_loss_sums(sums, &carver, CD_GPU_PARTS);
    return carver.used;
}

static inline cd_gpu_bytes cd_gpu_plain_loss_bytes(const cd_call *call)
{
    (void)call;
    cd_gpu_loss_sums sums;
    cd_gpu_bytes bytes = {cd_carve_gpu_plain_loss(&sums, NULL), 0};
    return bytes;
}

#endif
