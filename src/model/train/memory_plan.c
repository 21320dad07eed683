#include "model/train/memory_plan.h"

#include "base/memory.h"
#include "model/runtime/host_memory.h"

static cp_status take_rung(cd_planner *planner, int number, cd_engine *engine, cp_error *error)
{
    const cd_rung *rung = &planner->ladder.rungs[number];
    planner->taken = number;
    planner->device = cd_device_of_rung(&planner->workload, rung);
    cd_engine_free(engine);
    CP_TRY(cd_plan_rung(&planner->workload, rung, engine, &planner->plan, error));
    planner->plan.device = planner->device.name;
    planner->plan.precision = cd_precision_names[rung->precision];
    planner->plan.rung = rung->name;
    return CP_OK;
}

/* Finds the first rung from `first` on that fits every rank, or else CD_NONE. */
static cp_status find_fitting(const cd_planner *planner, int first, int *found, cp_error *error)
{
    *found = CD_NONE;
    for (int number = first; number < planner->ladder.count && *found == CD_NONE; number++) {
        cd_need need;
        CP_TRY(cd_measure_rung(&planner->workload, &planner->ladder.rungs[number], &need, error));
        if (!cd_all_reduce_max(planner->workload.world, !need.fits))
            *found = number;
    }
    return CP_OK;
}

static void announce_rung(const cd_planner *planner, const char *reason, cd_events *events)
{
    const cd_rung *rung = cd_taken_rung(planner);
    const cd_device_choice *asked = &planner->workload.device;
    int batch_size = planner->workload.training.batch;
    cd_note(events, "%s: %s", reason, rung->name);
    if (rung->recompute != CD_RECOMPUTE_NONE)
        cd_note(events, "recomputing is gradient checkpointing, which takes longer and changes no result");
    if (rung->precision != asked->precision && !rung->on_cpu)
        cd_warning(
            events,
            "%s rounds the feature maps, so the numbers change a little; --precision float32 forbids that",
            cd_precision_names[rung->precision]);
    if (rung->micro_batch < batch_size)
        cd_warning(
            events,
            "batch norm and the losses are normalised over %d of a batch's %d images at a time, so the "
            "numbers change; more memory or a smaller crop avoids that",
            rung->micro_batch, batch_size);
    if (rung->on_cpu)
        cd_warning(events,
                   "%s has too little memory, and the cpu is much slower; --device %s would refuse instead",
                   asked->name, asked->name);
}

/* A budget is trusted, although it may be more than the job is allowed. */
static void warn_of_excessive_budget(const cd_planner *planner, cd_events *events)
{
    size_t free_bytes = cd_host_room(0, planner->workload.world->local_size);
    if (planner->workload.has_budget && planner->fits && planner->plan.planned_bytes > free_bytes)
        cd_warning(events,
                   "the plan needs %s, which is within the budget, but only %s is free, so the run may be "
                   "killed; lower --memory-budget or leave it out",
                   cp_format_size(planner->plan.planned_bytes).text, cp_format_size(free_bytes).text);
}

cp_status cd_choose_rung(cd_planner *planner, const char *saved, cd_engine *engine, cd_events *events,
                         cp_error *error)
{
    cd_list_rungs(&planner->ladder, &planner->workload.device, planner->workload.training.batch);
    int preferred = cd_find_rung(&planner->ladder, saved);
    int number;
    CP_TRY(find_fitting(planner, preferred, &number, error));
    if (preferred && number != preferred)
        CP_TRY(find_fitting(planner, 0, &number, error));
    planner->fits = number != CD_NONE;
    CP_TRY(take_rung(planner, planner->fits ? number : 0, engine, error));
    if (planner->taken)
        announce_rung(planner, number == preferred ? "as when the run was saved" : "to fit the memory",
                      events);
    warn_of_excessive_budget(planner, events);
    return CP_OK;
}

size_t cd_room_for_cache(const cd_planner *planner)
{
    enum { MARGIN_MIB = 8, SMALLEST_MIB = 8, LARGEST_MIB = 256 };
    const cd_workload *workload = &planner->workload;
    size_t limit = workload->has_budget ? workload->host_room : workload->host_room / 2;
    size_t needed = cp_size_add(planner->plan.planned_bytes, MARGIN_MIB * CP_MIB);
    if (limit < cp_size_add(needed, SMALLEST_MIB * CP_MIB))
        return 0;
    return CP_MIN(limit - needed, LARGEST_MIB * CP_MIB);
}

void cd_add_cache_to_plan(cd_planner *planner, size_t bytes)
{
    planner->workload.cache_bytes += bytes;
    planner->plan.loader_bytes += bytes;
    planner->plan.planned_bytes = cp_size_add(planner->plan.planned_bytes, bytes);
}

/* Over the rungs on the ladder's last device. */
static cp_status find_least_need(const cd_planner *planner, cd_need *least, cp_error *error)
{
    const cd_ladder *ladder = &planner->ladder;
    bool ends_on_cpu = ladder->rungs[ladder->count - 1].on_cpu;
    *least = (cd_need){.host_bytes = SIZE_MAX, .device_bytes = SIZE_MAX};
    for (int number = 0; number < ladder->count; number++) {
        if (ladder->rungs[number].on_cpu != ends_on_cpu)
            continue;
        cd_need need;
        CP_TRY(cd_measure_rung(&planner->workload, &ladder->rungs[number], &need, error));
        least->host_bytes = CP_MIN(least->host_bytes, need.host_bytes);
        least->device_bytes = CP_MIN(least->device_bytes, need.device_bytes);
    }
    return CP_OK;
}

cp_status cd_require_fit(const cd_planner *planner, cp_error *error)
{
    if (planner->fits)
        return CP_OK;
    const cd_workload *workload = &planner->workload;
    const char *remedy =
        "that is the least of any rung, so use a smaller crop or model; `cocodet plan` shows the parts";
    cd_need least;
    CP_TRY(find_least_need(planner, &least, error));
    CP_TRY(cd_check_device_fit(&workload->device, least.device_bytes, remedy, error));
    CP_TRY(cd_check_fit(least.host_bytes, workload->host_room, workload->has_budget, remedy, error));
    return cp_fail(error, CP_ERROR_MEMORY,
                   "no rung fits the memory of every rank; use a smaller crop or model");
}

/* The plan had an estimate of the GPU's context. */
static cp_status replan_with_context(cd_planner *planner, cd_engine *engine, cd_events *events,
                                     cp_error *error)
{
    if (!cd_on_gpu(engine))
        return CP_OK;
    cd_measure_context(&planner->workload.device);
    int planned = planner->taken;
    int number;
    CP_TRY(find_fitting(planner, planned, &number, error));
    planner->fits = number != CD_NONE;
    CP_TRY(cd_require_fit(planner, error));
    CP_TRY(take_rung(planner, number, engine, error));
    if (number != planned)
        announce_rung(planner, "the GPU's context is larger than was estimated", events);
    return CP_OK;
}

cp_status cd_open_engine(cd_planner *planner, cd_engine *engine, cd_events *events, cp_error *error)
{
    CP_TRY(replan_with_context(planner, engine, events, error));
    for (;;) {
        cp_status status = cd_engine_open(engine, error);
        if (status != CP_OK && status != CP_ERROR_MEMORY)
            return status;
        bool any_rank_failed = cd_all_reduce_max(planner->workload.world, status != CP_OK);
        if (!any_rank_failed)
            return CP_OK;
        int lower;
        CP_TRY(find_fitting(planner, planner->taken + 1, &lower, error));
        if (lower == CD_NONE)
            return status != CP_OK ? status
                                   : cp_fail(error, CP_ERROR_MEMORY, "another rank is out of memory");
        CP_TRY(take_rung(planner, lower, engine, error));
        announce_rung(planner, "the memory could not be had after all", events);
    }
}
