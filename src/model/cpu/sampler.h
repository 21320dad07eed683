/* Samples one image's candidates by the rules in ops/rois/sampler.h. */
#ifndef CD_MODEL_CPU_SAMPLER_H
#define CD_MODEL_CPU_SAMPLER_H

#include "base/memory.h"
#include "model/cpu/shortlist.h"
#include "model/ops/rois/sampler.h"

typedef struct {
    const cd_sampler_settings *settings;
    cp_random random;
    cd_shortlist positives, negatives;
} cd_sampler;

/* The items that sampling one image needs. */
static inline size_t cd_sampler_room(const cd_sampler_settings *settings)
{
    return 2 * ((size_t)settings->positives + (size_t)settings->samples);
}

cd_sampler cd_begin_sampling(const cd_sampler_settings *settings, const cd_call *call, const cp_batch *batch,
                             int image, cp_keyed *room);

/* Offer the candidates in the order of their numbers. */
static inline void cd_offer_candidate(cd_sampler *sampler, int candidate, bool is_positive)
{
    cd_offer(is_positive ? &sampler->positives : &sampler->negatives,
             cd_sample_priority(sampler->random, candidate), (uint32_t)candidate);
}

/* Leaves the sample in the two lists, each in the order of the candidates' numbers. */
void cd_finish_sampling(cd_sampler *sampler);

#endif
