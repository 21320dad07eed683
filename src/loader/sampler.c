#include "loader/sampler.h"

enum { OWN_IMAGE_ATTEMPTS = 10, MAX_ATTEMPTS = 1000 };
enum { ORDER_STREAM, TRANSFORM_STREAM, REPLACEMENT_STREAM };

static cp_random stream(const cp_sampler *sampler, uint64_t purpose, uint64_t epoch)
{
    return cp_random_fork(cp_random_fork((cp_random){sampler->seed}, purpose), epoch);
}

static cp_random attempt_stream(const cp_sampler *sampler, uint64_t purpose, cp_position at, int attempt)
{
    return cp_random_fork(cp_random_fork(stream(sampler, purpose, at.epoch), at.position), (uint64_t)attempt);
}

static const cp_image *choose_image(const cp_sampler *sampler, cp_position at, int attempt)
{
    const cp_dataset *dataset = sampler->dataset;
    uint32_t count = (uint32_t)dataset->usable_count, index = (uint32_t)(at.position % count);
    if (attempt >= OWN_IMAGE_ATTEMPTS)
        index = (uint32_t)(attempt_stream(sampler, REPLACEMENT_STREAM, at, attempt).state % count);
    else if (sampler->shuffle)
        index = cp_random_permute(stream(sampler, ORDER_STREAM, at.epoch), index, count);
    return &dataset->images[dataset->usable[index]];
}

cp_status cp_sampler_plan(const cp_sampler *sampler, cp_position at, int *attempt, cp_sample *sample,
                          cp_error *error)
{
    const char *rejected_by = "the pipeline";
    for (int first = *attempt; *attempt < MAX_ATTEMPTS; ++*attempt) {
        cp_origin origin = {sampler->dataset, choose_image(sampler, at, *attempt),
                            attempt_stream(sampler, TRANSFORM_STREAM, at, *attempt), sampler->dataset->usable,
                            .partner_count = sampler->dataset->usable_count};
        CP_TRY(cp_pipeline_plan(sampler->pipeline, origin, sample, &rejected_by, error));
        if (!rejected_by) {
            sample->counts.redrawn = (uint64_t)(*attempt - first);
            return CP_OK;
        }
    }
    return cp_fail(error, CP_ERROR_DATA,
                   "%s: %s rejected %d samples in a row; let samples be empty (allow_negative_crop true, "
                   "keep_empty false), "
                   "or check that the images have instances",
                   sampler->dataset->path.text, rejected_by, MAX_ATTEMPTS);
}

int cp_sampler_replacement(int attempt)
{
    return CP_MAX(attempt + 1, OWN_IMAGE_ATTEMPTS);
}
