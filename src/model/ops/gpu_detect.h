/* A GPU's memory for choosing each level's best candidates, and for NMS among them. */
#ifndef CD_MODEL_OPS_GPU_DETECT_H
#define CD_MODEL_OPS_GPU_DETECT_H

#include "model/ops/gpu_select.h"
#include "model/ops/nms.h"

typedef struct {
    cd_radix_pass *passes; /* [image, level, digit] */
    size_t counting_bytes; /* from the passes to the end of NMS's counts, which each call clears */
    cd_gpu_nms_work nms;
} cd_gpu_detect_work;

/* `candidates` are those of all an image's levels. */
static inline void cd_carve_gpu_detection(cd_gpu_detect_work *work, cp_carver *carver, int images, int levels,
                                          size_t candidates)
{
    size_t start = carver->used;
    CP_CARVE(carver, work->passes, (size_t)images * (size_t)levels * CD_RADIX_DIGITS);
    CP_CARVE(carver, work->nms.counts, (size_t)images);
    work->counting_bytes = carver->used - start;
    cd_carve_gpu_nms(&work->nms, carver, images, candidates);
}

/* For a dense head. Divides the scratch, which may be NULL, and returns the bytes that it takes. */
static inline size_t cd_carve_gpu_detect_work(cd_gpu_detect_work *work, const cd_call *call, int levels,
                                              void *scratch)
{
    cp_carver carver = {(char *)scratch, 0, true};
    size_t candidates = cp_size_mul((size_t)levels, (size_t)call->capacity->candidates);
    cd_carve_gpu_detection(work, &carver, 1, levels, candidates);
    return carver.used;
}

#endif
