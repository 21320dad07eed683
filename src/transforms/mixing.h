/* What the transforms that mix images share. */
#ifndef CP_TRANSFORMS_MIXING_H
#define CP_TRANSFORMS_MIXING_H

#include "transforms/pipeline.h"

/* clang-format off */
#define CP_CACHE_ARGS {"max_cached_images", .kind = CP_ARG_UNUSED}, {"random_pop", .kind = CP_ARG_UNUSED}
#define CP_CACHE_DIFFERENCES \
    "Partners come from the whole dataset, not from a worker's cache, so batches do not depend on the " \
    "threads and the first samples are mixed too."
/* clang-format on */

/* Partners go through all the steps before this one if `after_earlier_mixes`, and otherwise only through
 * those before the first mixing step. */
const char *cp_prepare_mix(cp_step *step, cp_pipeline *pipeline, bool after_earlier_mixes);

/* The `bound_mix` of a step that adds one partner and keeps the size. */
void cp_bound_one_partner(const cp_step *step, cp_bounds *bounds, const cp_bounds *partner);

/* Resizes, keeping the aspect ratio, to the largest size that a frame holds. Sides are rounded down. */
void cp_sample_fit_within(cp_sample *sample, cp_size frame);
void cp_bound_fit_within(cp_bounds *bounds, cp_size frame);

/* Marks a partner's visible layers as blended or pasted. */
void cp_sample_set_layer_roles(cp_sample *sample, cp_layer_role role);

#endif
