#include "loader/loader.h"

#include <stdlib.h>

#include "base/memory.h"
#include "loader/counts.h"
#include "loader/memory_plan.h"

/* Checks an option, and gives it its default if it is zero. */
static cp_status complete_option(int *value, int fallback, int most, const char *name, cp_error *error)
{
    if (*value < 0 || *value > most)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s is %d, and must be at most %d and not negative", name,
                       *value, most);
    if (!*value)
        *value = fallback;
    return CP_OK;
}

static size_t global_batch(const cp_loader_options *options)
{
    return (size_t)options->batch_size * (size_t)options->world_size;
}

static cp_status complete_options(cp_loader_options *options, cp_error *error)
{
    CP_TRY(complete_option(&options->batch_size, 2, 65536, "batch_size", error));
    CP_TRY(complete_option(&options->threads, cp_thread_count(0), CP_MAX_THREADS, "threads", error));
    CP_TRY(complete_option(&options->prefetch, 2 + cp_divide_up(options->threads, options->batch_size), 4096,
                           "prefetch", error));
    CP_TRY(complete_option(&options->mask_stride, 1, 256, "mask_stride", error));
    CP_TRY(complete_option(&options->world_size, 1, 1 << 20, "world_size", error));
    CP_TRY(complete_option(&options->rank, 0, options->world_size - 1, "rank", error));
    CP_TRY(complete_option(&options->min_size, 0, CP_MAX_SIDE, "min_size", error));
    CP_TRY(complete_option(&options->repeat, 1, CP_MOST_REPEATS, "repeat", error));
    if ((unsigned)options->mask_format > CP_MASKS_DENSE || (unsigned)options->layout > CP_NHWC ||
        (unsigned)options->channel_order > CP_BGR || (unsigned)options->sample_by > CP_SAMPLE_BY_OBJECTS)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "mask_format, layout, channel_order or sample_by holds an unknown value");
    if (!(options->oversample_thr >= 0 && options->oversample_thr <= 1))
        return cp_fail(error, CP_ERROR_ARGUMENT, "oversample_thr is %g, and must be from 0 to 1",
                       options->oversample_thr);
    if (options->cache_dir && !*options->cache_dir)
        return cp_fail(error, CP_ERROR_ARGUMENT, "cache_dir is empty; name a folder, or leave it out");
    if (options->cache_dir_limit && !options->cache_dir)
        return cp_fail(error, CP_ERROR_ARGUMENT, "--cache-dir-limit needs --cache-dir");
    return CP_OK;
}

static cp_status list_epoch(cp_batch_format *format, cp_error *error)
{
    const cp_loader_options *options = &format->options;
    const cp_dataset *dataset = format->sampler.dataset;
    CP_TRY(cp_epoch_list_make(dataset, options, format->sampler.pipeline->views, &format->list, error));
    if (options->drop_last && format->list.samples < global_batch(options))
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "%s: its %zu images do not fill one batch of %zu; use a smaller batch, or no drop_last",
            dataset->path.text, format->list.samples, global_batch(options));
    return CP_OK;
}

static cp_status describe_format(cp_batch_format *format, const cp_dataset *dataset,
                                 const cp_pipeline *pipeline, const cp_loader_options *given, cp_error *error)
{
    cp_loader_options *options = &format->options;
    CP_TRY(cp_copy_options(options, sizeof *options, given, error));
    CP_TRY(complete_options(options, error));
    format->sampler = (cp_sampler){
        .dataset = dataset, .pipeline = pipeline, .seed = options->seed, .shuffle = !options->no_shuffle};
    format->pixel_type = pipeline->normalizes && !options->skip_normalize ? CP_FLOAT32 : CP_UINT8;
    CP_TRY(list_epoch(format, error));
    if (pipeline->with_semantic)
        CP_TRY(cp_semantic_require(dataset, pipeline, error));
    return cp_find_worst_case(format, error);
}

static cp_status create_cache_folder(cp_loader *loader, cp_error *error)
{
    cp_loader_options *options = &loader->format.options;
    if (!options->cache_dir)
        return CP_OK;
    loader->cache_folder = cp_cache_folder_create(options->cache_dir, options->cache_dir_limit);
    if (!loader->cache_folder)
        return cp_fail_memory(error, "the loader");
    options->cache_dir = cp_cache_folder_path(loader->cache_folder); /* the caller's text may not last */
    return CP_OK;
}

static cp_status allocate(cp_loader *loader, cp_error *error)
{
    const cp_batch_format *format = &loader->format;
    const cp_memory_plan *plan = &loader->plan;
    loader->slots = cp_alloc((size_t)plan->prefetch, sizeof *loader->slots);
    loader->workers = cp_alloc((size_t)plan->threads, sizeof *loader->workers);
    loader->health = cp_alloc(format->sampler.dataset->image_count, sizeof *loader->health);
    loader->order =
        (cp_epoch_order){.list = &format->list, .sampler = &format->sampler, .options = &format->options};
    if (plan->cache_bytes)
        loader->cache = cp_image_cache_create(format->sampler.dataset, plan->cache_bytes);
    if (!loader->slots || !loader->workers || !loader->health || !cp_epoch_order_reserve(&loader->order) ||
        !cp_buffer_reserve(&loader->state, 2 * CP_KIB) || (plan->cache_bytes && !loader->cache))
        return cp_fail_memory(error, "the loader; set a memory budget");
    for (int i = 0; i < plan->prefetch; i++)
        CP_TRY(cp_batch_buffer_init(&loader->slots[i].batch, format, error));
    for (cp_worker *worker = loader->workers; worker < loader->workers + plan->threads; worker++) {
        CP_TRY(cp_workbench_init(&worker->bench, format, error));
        worker->bench.renderer.cache = loader->cache;
        worker->bench.disk.folder = loader->cache_folder;
        worker->bench.renderer.disk = loader->cache_folder ? &worker->bench.disk : NULL;
        worker->loader = loader;
    }
    return CP_OK;
}

static void init_locks(cp_loader *loader)
{
    pthread_mutex_init(&loader->lock, NULL);
    pthread_cond_init(&loader->work_ready, NULL);
    pthread_cond_init(&loader->batch_ready, NULL);
}

cp_status cp_loader_open(const cp_dataset *dataset, const cp_pipeline *pipeline,
                         const cp_loader_options *options, cp_loader **loader, cp_error *error)
{
    if (!dataset || !loader)
        return cp_fail(error, CP_ERROR_ARGUMENT, "cp_loader_open needs a dataset and a place for the loader");
    *loader = NULL;
    cp_loader *made = cp_alloc(1, sizeof *made);
    if (!made)
        return cp_fail_memory(error, "the loader");
    init_locks(made);
    cp_status status =
        describe_format(&made->format, dataset, pipeline ? pipeline : &cp_empty_pipeline, options, error);
    if (status == CP_OK)
        status = create_cache_folder(made, error);
    if (status == CP_OK)
        status = cp_plan_memory(&made->format, &made->plan, error);
    if (status == CP_OK)
        status = allocate(made, error);
    if (status == CP_OK)
        *loader = made;
    else
        cp_loader_close(made);
    return status;
}

/* Frees all that the loader owns but its cache folder, however far opening it came. */
static void release(cp_loader *loader)
{
    cp_workers_join(loader);
    for (int i = 0; loader->slots && i < loader->plan.prefetch; i++)
        cp_batch_buffer_free(&loader->slots[i].batch);
    for (int i = 0; loader->workers && i < loader->plan.threads; i++)
        cp_workbench_free(&loader->workers[i].bench);
    cp_image_cache_free(loader->cache);
    cp_buffer_free(&loader->state);
    free(loader->slots);
    free(loader->workers);
    free(loader->health);
    free(loader->order.grouped);
    free(loader->order.balancing);
    cp_epoch_list_free(&loader->format.list);
    pthread_mutex_destroy(&loader->lock);
    pthread_cond_destroy(&loader->work_ready);
    pthread_cond_destroy(&loader->batch_ready);
}

cp_status cp_loader_restart(cp_loader *loader, int batch_size, size_t cache_limit, cp_error *error)
{
    release(loader);
    cp_batch_format format = loader->format;
    format.list = (cp_epoch_list){0};
    format.options.batch_size = batch_size;
    format.options.cache_limit = cache_limit;
    format.options.no_cache = !cache_limit;
    *loader = (cp_loader){.format = format, .cache_folder = loader->cache_folder};
    init_locks(loader);
    CP_TRY(complete_options(&loader->format.options, error));
    CP_TRY(list_epoch(&loader->format, error));
    CP_TRY(cp_plan_memory(&loader->format, &loader->plan, error));
    return allocate(loader, error);
}

void cp_loader_close(cp_loader *loader)
{
    if (!loader)
        return;
    release(loader);
    cp_cache_folder_free(loader->cache_folder);
    free(loader);
}

/* The position itself, or the start of the next epoch if no batch can begin there. */
static cp_position first_possible(const cp_loader *loader, cp_position at)
{
    const cp_loader_options *options = &loader->format.options;
    size_t needed = options->drop_last ? global_batch(options) : 1;
    return at.position + needed <= loader->format.list.samples ? at : (cp_position){at.epoch + 1, 0};
}

cp_position cp_loader_advance(const cp_loader *loader, cp_position start)
{
    return first_possible(loader,
                          (cp_position){start.epoch, start.position + global_batch(&loader->format.options)});
}

/* The next batch's slot if it is ready, or else NULL. */
static cp_slot *find_next(cp_loader *loader, bool *all_held)
{
    *all_held = true;
    for (cp_slot *slot = loader->slots; slot < loader->slots + loader->plan.prefetch; slot++) {
        *all_held &= slot->state == CP_SLOT_HELD;
        if (slot->state == CP_SLOT_READY && slot->sequence == loader->delivered_count)
            return slot;
    }
    return NULL;
}

static cp_status take_next(cp_loader *loader, cp_slot **taken, cp_error *error)
{
    for (bool all_held; !loader->stopped; pthread_cond_wait(&loader->batch_ready, &loader->lock)) {
        cp_slot *slot = find_next(loader, &all_held);
        if (all_held)
            return cp_fail(error, CP_ERROR_ARGUMENT,
                           "all %d batch buffers are held; release a batch first, or raise prefetch",
                           loader->plan.prefetch);
        if (!slot)
            continue;
        if (slot->failure.status != CP_OK)
            return cp_fail(error, slot->failure.status, "%s", slot->failure.message);
        slot->state = CP_SLOT_HELD;
        loader->delivered_count++;
        *taken = slot;
        return CP_OK;
    }
    return cp_fail(error, CP_STOPPED, "the loader was stopped");
}

bool cp_loader_wait(cp_loader *loader, int milliseconds)
{
    if (!loader->running && cp_workers_start(loader, NULL) != CP_OK)
        return true;
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    int64_t nanoseconds = end.tv_nsec + (int64_t)CP_MAX(milliseconds, 0) * 1000000;
    end = (struct timespec){end.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    bool ready, all_held;
    pthread_mutex_lock(&loader->lock);
    do
        ready = loader->stopped || find_next(loader, &all_held) || all_held;
    while (!ready && pthread_cond_timedwait(&loader->batch_ready, &loader->lock, &end) == 0);
    pthread_mutex_unlock(&loader->lock);
    return ready;
}

cp_status cp_loader_next(cp_loader *loader, const cp_batch **batch, cp_error *error)
{
    if (!loader || !batch)
        return cp_fail(error, CP_ERROR_ARGUMENT, "cp_loader_next needs a loader and a place for the batch");
    *batch = NULL;
    if (!loader->running)
        CP_TRY(cp_workers_start(loader, error));
    cp_slot *slot = NULL;
    pthread_mutex_lock(&loader->lock);
    cp_status status = take_next(loader, &slot, error);
    pthread_mutex_unlock(&loader->lock);
    if (!slot)
        return status;
    const cp_loader_options *options = &loader->format.options;
    if (loader->cache_folder)
        cp_cache_folder_report(loader->cache_folder, options->warn, options->warn_user);
    CP_TRY(cp_loader_note_failures(loader, &slot->batch, error));
    loader->next_delivered = cp_loader_advance(loader, slot->batch.start);
    for (int i = 0; i < slot->batch.view.size; i++)
        cp_counts_add(&loader->counts, &slot->batch.samples[i].plan.counts);
    *batch = &slot->batch.view;
    return CP_OK;
}

void cp_loader_release(cp_loader *loader, const cp_batch *batch)
{
    pthread_mutex_lock(&loader->lock);
    for (cp_slot *slot = loader->slots; slot < loader->slots + loader->plan.prefetch; slot++)
        if (&slot->batch.view == batch && slot->state == CP_SLOT_HELD)
            slot->state = CP_SLOT_FREE;
    pthread_cond_signal(&loader->work_ready);
    pthread_mutex_unlock(&loader->lock);
}

void cp_loader_stop(cp_loader *loader)
{
    pthread_mutex_lock(&loader->lock);
    loader->stopped = true;
    pthread_cond_broadcast(&loader->work_ready);
    pthread_cond_broadcast(&loader->batch_ready);
    pthread_mutex_unlock(&loader->lock);
}

void cp_loader_move_to(cp_loader *loader, cp_position position)
{
    cp_workers_join(loader);
    pthread_mutex_lock(&loader->lock);
    for (cp_slot *slot = loader->slots; slot < loader->slots + loader->plan.prefetch; slot++)
        if (slot->state != CP_SLOT_HELD)
            slot->state = CP_SLOT_FREE;
    loader->next_started = loader->next_delivered = first_possible(loader, position);
    loader->started_count = loader->delivered_count = 0;
    loader->order.current = false; /* the seed may be about to change */
    pthread_mutex_unlock(&loader->lock);
}

size_t cp_loader_batches_per_epoch(const cp_loader *loader)
{
    size_t samples = loader->format.list.samples, step = global_batch(&loader->format.options);
    return (samples + (loader->format.options.drop_last ? 0 : step - 1)) / step;
}

void cp_loader_seek(cp_loader *loader, uint64_t epoch, uint64_t batch)
{
    uint64_t per_epoch = cp_loader_batches_per_epoch(loader);
    cp_loader_move_to(loader, (cp_position){epoch + batch / per_epoch,
                                            batch % per_epoch * global_batch(&loader->format.options)});
}

const cp_memory_plan *cp_loader_plan(const cp_loader *loader)
{
    return &loader->plan;
}

const cp_counts *cp_loader_counts(const cp_loader *loader)
{
    return &loader->counts;
}
