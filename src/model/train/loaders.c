#include "model/train/loaders.h"

#include "loader/counts.h"
#include "loader/loader.h"

enum { MOST_THREADS = 16, CORES_PER_THREAD = 4 };

/* A negative option switches off what the config asks for. */
static cp_data_config choose_sampling(const cp_data_config *config, const cd_train_options *options)
{
    cp_data_config sampling = *config;
    sampling.filter_empty_gt |= options->filter_empty_gt;
    sampling.group_by_aspect_ratio |= options->group_by_aspect_ratio;
    if (options->min_size)
        sampling.min_size = CP_MAX(options->min_size, 0);
    if (options->oversample_thr != 0)
        sampling.oversample_thr = options->oversample_thr < 0 ? 0 : options->oversample_thr;
    if (options->sample_by)
        sampling.sample_by = (cp_sample_by)CP_MAX(options->sample_by, 0);
    return sampling;
}

static cp_loader_options loader_options_of(const cd_loader_request *request, cd_events *events)
{
    const cd_train_options *given = request->options;
    /* Beside a GPU the cores are free to load, and the trainer holds two batches at a time. */
    int threads = request->for_gpu ? CP_MIN(given->threads, MOST_THREADS)
                                   : cp_divide_up(given->threads, CORES_PER_THREAD);
    cp_loader_options options = {
        .struct_size = sizeof options,
        .batch_size = request->batch_size,
        .threads = threads,
        .prefetch = request->for_gpu ? 4 : 2,
        .mask_stride = request->mask_stride,
        .rank = request->world->rank,
        .world_size = request->world->size,
        .balance_ranks = true,
        .seed = request->seed,
        .channel_order = request->order,
        .no_shuffle = given->no_shuffle,
        .no_cache = true,
        .exact = given->exact,
        .skip_normalize = true,
        .strict = given->strict,
        .warn = events->listener.warn,
        .warn_user = events,
        .rotated_boxes = request->rotated,
        .keep_angles = request->rotated,
        .cache_dir = given->cache_dir,
        .cache_dir_limit = given->cache_dir_limit,
    };
    cp_data_config sampling = choose_sampling(request->sampling, given);
    cp_data_config_apply(&sampling, &options);
    return options;
}

cp_status cd_loaders_open(cd_loaders *loaders, const cd_training_data *data, const cd_loader_request *request,
                          cd_events *events, cp_error *error)
{
    cp_loader_options options = loader_options_of(request, events);
    loaders->stages = data->stages;
    for (int stage = 0; stage < data->stages; stage++)
        CP_TRY(cp_loader_open(data->dataset, data->pipelines[stage], &options, &loaders->of_stage[stage],
                              error));
    const cp_epoch_list *list = &loaders->of_stage[0]->format.list;
    if (list->filtered_images)
        cd_note(events, "the filters leave out %zu of %zu images, which have %zu instances",
                list->filtered_images, data->dataset->usable_count, list->filtered_instances);
    return CP_OK;
}

cp_status cd_loaders_restart(cd_loaders *loaders, int batch_size, size_t cache_limit, cp_error *error)
{
    for (int stage = 0; stage < loaders->stages; stage++)
        CP_TRY(cp_loader_restart(loaders->of_stage[stage], batch_size, cache_limit, error));
    return CP_OK;
}

void cd_loaders_close(cd_loaders *loaders)
{
    for (int stage = 0; stage < CD_STAGES; stage++)
        cp_loader_close(loaders->of_stage[stage]);
    cp_buffer_free(&loaders->state_before_prefetch);
}

cd_loader_bounds cd_bounds_of_loaders(const cd_loaders *loaders)
{
    cd_loader_bounds most = {0};
    for (int stage = 0; stage < loaders->stages; stage++) {
        const cp_loader *loader = loaders->of_stage[stage];
        const cp_batch_format *format = &loader->format;
        size_t ranks = (size_t)format->options.world_size;
        most.sample.width = CP_MAX(most.sample.width, format->worst.size.width);
        most.sample.height = CP_MAX(most.sample.height, format->worst.size.height);
        most.instances = CP_MAX(most.instances, format->worst.instances);
        most.mask_bytes = CP_MAX(most.mask_bytes, format->worst.packed_bytes);
        most.epoch_samples = CP_MAX(most.epoch_samples, (format->list.samples + ranks - 1) / ranks);
        most.cache_bytes = CP_MAX(most.cache_bytes, loader->plan.cache_bytes);
    }
    return most;
}

void cd_pin_loader(const cd_loaders *loaders, int stage, const cd_engine *engine)
{
    if (!engine->backend->pin)
        return;
    const cp_loader *loader = loaders->of_stage[stage];
    engine->backend->unpin_all(engine->device);
    for (int i = 0; i < loader->plan.prefetch; i++) {
        const cp_batch_buffer *buffer = &loader->slots[i].batch;
        engine->backend->pin(engine->device, buffer->block, buffer->block_bytes);
    }
}

void cd_switch_to_stage2(cd_loaders *loaders, int64_t step, const cd_engine *engine, cd_events *events)
{
    if (!loaders->of_stage[0])
        return;
    cd_note_loader_counts(loaders, 0, events);
    cd_pin_loader(loaders, 1, engine);
    cp_loader_close(loaders->of_stage[0]);
    loaders->of_stage[0] = NULL;
    cd_note(events, "step %lld: switching to the stage2 pipeline", (long long)step);
}

cp_status cd_next_batch(cd_loaders *loaders, int stage, const cp_batch **batch, cp_error *error)
{
    if (!loaders->prefetched)
        return cp_loader_next(loaders->of_stage[stage], batch, error);
    *batch = loaders->prefetched;
    loaders->prefetched = NULL;
    return CP_OK;
}

const cp_batch *cd_prefetch_batch(cd_loaders *loaders, int stage)
{
    if (loaders->prefetched)
        return loaders->prefetched;
    cp_loader *loader = loaders->of_stage[stage];
    cp_buffer *state = &loaders->state_before_prefetch;
    cp_buffer_cut(state, 0);
    cp_buffer_text(state, cp_loader_state(loader));
    if (state->failed || cp_loader_next(loader, &loaders->prefetched, NULL) != CP_OK)
        return NULL;
    return loaders->prefetched;
}

const char *cd_loader_state(const cd_loaders *loaders, int stage)
{
    if (loaders->prefetched)
        return cp_buffer_string(&loaders->state_before_prefetch);
    return cp_loader_state(loaders->of_stage[stage]);
}

void cd_note_loader_counts(const cd_loaders *loaders, int stage, cd_events *events)
{
    const cp_counts *counts = cp_loader_counts(loaders->of_stage[stage]);
    if (!counts->samples)
        return;
    cp_buffer text = {0};
    cp_counts_describe(&text, counts);
    cd_note(events, "the loader made %s", cp_buffer_string(&text));
    cp_buffer_free(&text);
}
