/* The loader's threads. Each takes one sample's planning or rendering at a time, from the oldest batch that
 * has some, so a few batch buffers keep any number of threads busy. */
#include "loader/loader.h"

static void enter_stage(cp_loader *loader, cp_slot *slot, cp_slot_state state)
{
    slot->state = state;
    slot->started = slot->finished = 0;
    pthread_cond_broadcast(state == CP_SLOT_READY ? &loader->batch_ready : &loader->work_ready);
}

static void begin_batch(cp_loader *loader, cp_slot *slot)
{
    const cp_loader_options *options = &loader->format.options;
    cp_position start = loader->next_started;
    loader->next_started = cp_loader_advance(loader, start);
    /* Every rank gets as many as the first, so that all take the same number of steps. */
    int remaining =
        (int)((loader->format.list.samples - start.position - 1) / (size_t)options->world_size) + 1;
    cp_batch_begin(&slot->batch, &loader->order, start, CP_MIN(options->batch_size, remaining),
                   loader->next_started.epoch != start.epoch);
    slot->sequence = loader->started_count++;
    enter_stage(loader, slot, CP_SLOT_PLANNING);
}

static cp_slot *find_work(cp_loader *loader)
{
    cp_slot *oldest = NULL, *unused = NULL;
    for (cp_slot *slot = loader->slots; slot < loader->slots + loader->plan.prefetch; slot++) {
        bool active = slot->state == CP_SLOT_PLANNING || slot->state == CP_SLOT_RENDERING;
        if (active && slot->started < slot->batch.view.size && (!oldest || slot->sequence < oldest->sequence))
            oldest = slot;
        if (slot->state == CP_SLOT_FREE && !unused)
            unused = slot;
    }
    if (!oldest && unused)
        begin_batch(loader, unused);
    return oldest ? oldest : unused;
}

/* No other thread touches the batch now: its samples are all done and none is on offer. */
static cp_slot_state finish_stage(cp_slot *slot, cp_slot_state stage)
{
    bool again = false;
    slot->failure.status = stage == CP_SLOT_PLANNING
                               ? cp_batch_lay_out(&slot->batch, &slot->failure)
                               : cp_batch_conclude(&slot->batch, &again, &slot->failure);
    if (slot->failure.status != CP_OK)
        return CP_SLOT_READY;
    if (stage == CP_SLOT_PLANNING)
        return CP_SLOT_RENDERING;
    return again ? CP_SLOT_PLANNING : CP_SLOT_READY;
}

static void *work(void *argument)
{
    cp_worker *worker = argument;
    cp_loader *loader = worker->loader;
    pthread_mutex_lock(&loader->lock);
    while (!loader->pausing && !loader->stopped) {
        cp_slot *slot = find_work(loader);
        if (!slot) {
            pthread_cond_wait(&loader->work_ready, &loader->lock);
            continue;
        }
        cp_slot_state stage = slot->state;
        int index = slot->started++;
        pthread_mutex_unlock(&loader->lock);
        if (stage == CP_SLOT_PLANNING)
            cp_batch_plan_sample(&slot->batch, index, &worker->bench);
        else
            cp_batch_render_sample(&slot->batch, index, &worker->bench);
        pthread_mutex_lock(&loader->lock);
        if (++slot->finished < slot->batch.view.size)
            continue;
        pthread_mutex_unlock(&loader->lock);
        cp_slot_state next = finish_stage(slot, stage);
        pthread_mutex_lock(&loader->lock);
        enter_stage(loader, slot, next);
    }
    pthread_mutex_unlock(&loader->lock);
    return NULL;
}

cp_status cp_workers_start(cp_loader *loader, cp_error *error)
{
    if (loader->cache_folder) /* only now, so that a loader that makes no batch writes nothing */
        cp_cache_folder_prepare(loader->cache_folder);
    loader->pausing = false;
    while (loader->running < loader->plan.threads &&
           cp_thread_start(&loader->workers[loader->running].thread, work, &loader->workers[loader->running]))
        loader->running++;
    return loader->running
               ? CP_OK
               : cp_fail(error, CP_ERROR_MEMORY, "the system refuses to start a thread; raise its limits");
}

void cp_workers_join(cp_loader *loader)
{
    pthread_mutex_lock(&loader->lock);
    loader->pausing = true;
    pthread_cond_broadcast(&loader->work_ready);
    pthread_mutex_unlock(&loader->lock);
    for (; loader->running; loader->running--)
        pthread_join(loader->workers[loader->running - 1].thread, NULL);
}
