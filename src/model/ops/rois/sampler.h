/* MMDetection's RandomSampler. It takes up to `positives` of an image's positives, and fills up to `samples`
 * with negatives. Of each kind, it takes the candidates with the lowest priorities, and the earlier among
 * equals. */
#ifndef CD_MODEL_OPS_ROIS_SAMPLER_H
#define CD_MODEL_OPS_ROIS_SAMPLER_H

#include "cocoprep.h"
#include "model/ops/losses.h"

typedef struct {
    int samples, positives;
    int stream; /* samplers of one stream make the same draws */
} cd_sampler_settings;

/* A candidate of neither kind is CD_SAMPLE_KINDS. */
typedef enum { CD_POSITIVES, CD_NEGATIVES, CD_SAMPLE_KINDS } cd_sample_kind;

/* An image's draws follow its place in the dataset, so ranks and micro-batches do not change them. */
CP_ANYWHERE cp_random cd_sampler_random(const cd_sampler_settings *sampler, cp_random of_step,
                                        const cp_batch *batch, int image)
{
    cp_random of_stream = cp_random_fork(of_step, (uint64_t)sampler->stream);
    return cp_random_fork(of_stream, (uint64_t)batch->image_index[image]);
}

CP_ANYWHERE uint32_t cd_sample_priority(cp_random of_image, int candidate)
{
    return (uint32_t)cp_random_fork(of_image, (uint64_t)candidate).state;
}

/* Of the batch's packed masks, and so of its map of ignore regions. */
enum { CD_ROI_TARGET_STRIDE = 1 };

/* A candidate with its centre there is no negative. */
CP_ANYWHERE bool cd_is_ignored_at(const cp_batch *batch, int image, float x, float y)
{
    int column = (int)CP_CLAMP(x, 0, (float)(batch->mask_width - 1));
    int row = (int)CP_CLAMP(y, 0, (float)(batch->mask_height - 1));
    size_t rows_before = (size_t)image * (size_t)batch->mask_height + (size_t)row;
    return batch->ignore[rows_before * (size_t)batch->mask_width + (size_t)column];
}

#endif
