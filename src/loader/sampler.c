#include "loader/sampler.h"

enum { OWN_IMAGE_ATTEMPTS = 10, MAX_ATTEMPTS = 1000, SHAPE_DRAWS = 100 };
enum { ORDER_STREAM, TRANSFORM_STREAM, REPLACEMENT_STREAM, OFFSET_STREAM };

static cp_random stream(const cp_sampler *sampler, uint64_t purpose, uint64_t epoch)
{
    return cp_random_fork(cp_random_fork((cp_random){sampler->seed}, purpose), epoch);
}

static cp_random attempt_stream(const cp_sampler *sampler, uint64_t purpose, cp_position at, int attempt)
{
    return cp_random_fork(cp_random_fork(stream(sampler, purpose, at.epoch), at.position), (uint64_t)attempt);
}

uint32_t cp_sampler_shuffle(const cp_sampler *sampler, cp_position at, size_t count)
{
    uint32_t index = (uint32_t)(at.position % count);
    return sampler->shuffle
               ? cp_random_permute(stream(sampler, ORDER_STREAM, at.epoch), index, (uint32_t)count)
               : index;
}

double cp_sampler_offset(const cp_sampler *sampler, uint64_t epoch)
{
    cp_random random = stream(sampler, OFFSET_STREAM, epoch);
    return cp_random_unit(&random);
}

static const cp_image *choose_image(const cp_sampler *sampler, const cp_sample_request *request, int attempt)
{
    const cp_image *images = sampler->dataset->images, *own = &images[request->image];
    if (attempt < OWN_IMAGE_ATTEMPTS)
        return own;
    cp_random random = attempt_stream(sampler, REPLACEMENT_STREAM, request->at, attempt);
    const cp_image *other = &images[request->others[random.state % request->other_count]];
    /* The draws are limited, since there may be no other image of the same orientation. */
    for (int i = 0; request->grouped && i < SHAPE_DRAWS &&
                    (other == own || cp_is_landscape(other) != cp_is_landscape(own));
         i++)
        other = &images[request->others[cp_random_bits(&random) % request->other_count]];
    return other;
}

cp_status cp_sampler_plan_request(const cp_sampler *sampler, const cp_sample_request *request, int *attempt,
                                  cp_sample *sample, cp_error *error)
{
    const char *rejected_by = "the pipeline";
    for (int first = *attempt; *attempt < MAX_ATTEMPTS; ++*attempt) {
        cp_origin origin = {.dataset = sampler->dataset,
                            .image = choose_image(sampler, request, *attempt),
                            .random = attempt_stream(sampler, TRANSFORM_STREAM, request->at, *attempt),
                            .partners = request->others,
                            .partner_count = request->other_count,
                            .view = request->view,
                            .avoided = request->failed,
                            .avoided_count = request->failed_count};
        CP_TRY(cp_pipeline_plan(sampler->pipeline, origin, sample, &rejected_by, error));
        if (!rejected_by) {
            sample->counts.redrawn = (uint64_t)(*attempt - first);
            return CP_OK;
        }
    }
    return cp_fail(error, CP_ERROR_DATA,
                   "%s: %s rejected %d samples in a row; let samples be empty (allow_negative_crop true, "
                   "keep_empty false), or check that the images have instances",
                   sampler->dataset->path.text, rejected_by, MAX_ATTEMPTS);
}

cp_status cp_sampler_plan(const cp_sampler *sampler, cp_position at, int *attempt, cp_sample *sample,
                          cp_error *error)
{
    const cp_dataset *dataset = sampler->dataset;
    uint32_t image = dataset->usable[cp_sampler_shuffle(sampler, at, dataset->usable_count)];
    cp_sample_request request = {
        .at = at, .image = image, .others = dataset->usable, .other_count = dataset->usable_count};
    return cp_sampler_plan_request(sampler, &request, attempt, sample, error);
}

int cp_sampler_replacement(int attempt)
{
    return CP_MAX(attempt + 1, OWN_IMAGE_ATTEMPTS);
}
