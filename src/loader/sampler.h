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

/* Plans the sample at a position, from attempt `*attempt` on, and leaves there the one that succeeded. The
 * first few attempts keep to the position's own image, and the later ones try others. */
cp_status cp_sampler_plan(const cp_sampler *sampler, cp_position at, int *attempt, cp_sample *sample,
                          cp_error *error);

/* The attempt to go on from, when this one's image cannot be decoded. */
int cp_sampler_replacement(int attempt);

#endif
