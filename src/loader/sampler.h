/* Which image each sample shows. Everything follows from the seed and a position, so nothing is stored. */
#ifndef CP_LOADER_SAMPLER_H
#define CP_LOADER_SAMPLER_H

#include "transforms/pipeline.h"

typedef struct {
    const cp_dataset *dataset;
    const cp_pipeline *pipeline;
    uint64_t seed;
    bool shuffle;
} cp_sampler;

typedef struct {
    uint64_t epoch;
    uint64_t position; /* in the epoch's order, over all ranks; past the end it wraps */
} cp_position;

/* The sample that is wanted at one position of an epoch. */
typedef struct {
    cp_position at;
    uint32_t image;
    int view;
    const uint32_t *others; /* the images that partners and replacements are drawn from */
    size_t other_count;
    bool grouped;           /* a replacement should have the image's orientation */
    const uint32_t *failed; /* images that could not be decoded for it */
    size_t failed_count;
} cp_sample_request;

static inline bool cp_is_landscape(const cp_image *image)
{
    return image->info.width >= image->info.height;
}

/* The entry of a list that comes at a position. */
uint32_t cp_sampler_shuffle(const cp_sampler *sampler, cp_position at, size_t count);

/* Uniform in [0, 1), and the same for all of an epoch. */
double cp_sampler_offset(const cp_sampler *sampler, uint64_t epoch);

/* Plans a sample, from attempt `*attempt` on, and leaves there the one that succeeded. The first few attempts
 * keep to the request's own image, and the later ones try others. */
cp_status cp_sampler_plan_request(const cp_sampler *sampler, const cp_sample_request *request, int *attempt,
                                  cp_sample *sample, cp_error *error);

/* The same for an epoch of each usable image once, in its first view. */
cp_status cp_sampler_plan(const cp_sampler *sampler, cp_position at, int *attempt, cp_sample *sample,
                          cp_error *error);

/* The attempt to go on from, when this one's image cannot be decoded. */
int cp_sampler_replacement(int attempt);

#endif
