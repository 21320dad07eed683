/* Images that fail during a run. They are noted as batches are delivered, so that neither the warnings nor
 * the moment of giving up depends on the threads. */
#include "loader/loader.h"

static void note_sample(cp_loader *loader, const cp_batch_sample *sample)
{
    const cp_loader_options *options = &loader->format.options;
    const cp_dataset *dataset = loader->format.sampler.dataset;
    for (size_t i = 0; i < sample->request.failed_count; i++) {
        cp_image_health *health = &loader->health[sample->failed[i]];
        if (!health->warned)
            cp_warn(options->warn, options->warn_user,
                    "%s%s; other images take its place until you replace the file",
                    i ? cp_dataset_image_path(dataset, sample->failed[i]) : sample->first_failure.message,
                    i ? ": cannot decode it" : "");
        loader->failing_count += !health->failing;
        *health = (cp_image_health){.warned = true, .failing = true};
    }
    /* An image that was read is healthy again, so a network drive's transient errors do not add up. */
    cp_image_health *shown = &loader->health[sample->plan.origin.image - dataset->images];
    loader->failing_count -= shown->failing;
    shown->failing = false;
}

cp_status cp_loader_note_failures(cp_loader *loader, cp_batch_buffer *batch, cp_error *error)
{
    const cp_dataset *dataset = loader->format.sampler.dataset;
    const char *example = NULL;
    for (const cp_batch_sample *sample = batch->samples; sample < batch->samples + batch->view.size;
         sample++) {
        note_sample(loader, sample);
        if (sample->request.failed_count)
            example = sample->first_failure.message;
    }
    size_t images = dataset->usable_count - loader->format.list.filtered_images;
    if (!example || loader->failing_count <= images / 2)
        return CP_OK;
    cp_error_set(error, CP_ERROR_DATA, "%s; %zu of the %zu images have failed, so check the image folder",
                 example, loader->failing_count, images);
    cp_position start = batch->start;
    cp_loader_release(loader, &batch->view);
    cp_loader_move_to(loader, start);
    return CP_ERROR_DATA;
}
