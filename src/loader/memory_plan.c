#include "loader/memory_plan.h"

#include "base/memory.h"
#include "coco/seg_maps.h"

/* For code that has not run yet, stdio and the like; and for a thread's stack and its codecs' state. */
#define PROCESS_ALLOWANCE (4 * CP_MIB)
#define THREAD_ALLOWANCE (256 * CP_KIB)

/* What a cache of every image would take. */
typedef struct {
    bool exact;
    size_t bytes;
    int widest;
} full_cache;

static void add_to_cache(void *user, const cp_image *image, double min_scale)
{
    full_cache *cache = user;
    if (!cp_image_is_slide(&image->info))
        cache->widest = CP_MAX(cache->widest, image->info.width);
    int most = cache->exact ? 1 : cp_image_reduction(&image->info, min_scale);
    for (int reduction = 1; reduction <= most; reduction *= 2)
        cache->bytes = cp_size_add(cache->bytes, cp_image_cache_entry_bytes(image, reduction));
}

static void add_up(cp_memory_plan *plan, size_t list_bytes, size_t per_batch, size_t per_thread)
{
    plan->batch_bytes = cp_size_add(list_bytes, cp_size_mul(per_batch, (size_t)plan->prefetch));
    plan->worker_bytes = cp_size_mul(per_thread, (size_t)plan->threads);
    plan->planned_bytes = cp_size_add(cp_size_add(plan->process_bytes, plan->cache_bytes),
                                      cp_size_add(plan->batch_bytes, plan->worker_bytes));
}

static cp_status refuse(const cp_batch_format *format, const cp_memory_plan *plan, size_t budget,
                        cp_error *error)
{
    const cp_loader_options *options = &format->options;
    bool dense = options->mask_format == CP_MASKS_DENSE;
    return cp_fail(
        error, CP_ERROR_MEMORY,
        "the loader needs at least %s, and %s is %s: %s for the process and the dataset, %s for one thread, "
        "and %s for one batch of %d at up to %dx%d with %zu instances each; %s, or use %s%s%sa Resize or "
        "RandomCrop to a smaller size",
        cp_format_need(plan->planned_bytes).text,
        options->memory_budget ? "the memory budget" : "the free memory", cp_format_size(budget).text,
        cp_format_size(plan->process_bytes).text, cp_format_size(plan->worker_bytes).text,
        cp_format_size(plan->batch_bytes).text, options->batch_size, plan->max_width, plan->max_height,
        plan->max_instances, options->memory_budget ? "raise the budget" : "free some",
        dense ? "packed masks, LimitInstances, " : "",
        dense && options->mask_stride == 1 ? "a mask stride, " : "",
        options->batch_size > 1 ? "a smaller batch, " : "");
}

static cp_status plan_seg_maps(cp_batch_format *format, cp_error *error)
{
    const cp_dataset *dataset = format->sampler.dataset;
    const cp_epoch_list *list = &format->list;
    size_t decoder_bytes;
    CP_TRY(cp_seg_maps_probe(dataset, list->images, list->count, format->options.threads, &decoder_bytes,
                             error));
    format->worst.decoder_bytes = CP_MAX(format->worst.decoder_bytes, decoder_bytes);
    for (size_t i = 0; i < list->count; i++) {
        const cp_image_info *info = &dataset->images[list->images[i]].info;
        format->seg_map_pixels = CP_MAX(format->seg_map_pixels, (size_t)info->width * (size_t)info->height);
    }
    return CP_OK;
}

cp_status cp_find_worst_case(cp_batch_format *format, cp_error *error)
{
    const cp_loader_options *options = &format->options;
    full_cache full = {.exact = options->exact, .bytes = cp_image_cache_table_bytes(format->sampler.dataset)};
    CP_TRY(cp_pipeline_worst_case(format->sampler.pipeline, format->sampler.dataset, options->mask_stride,
                                  add_to_cache, &full, &format->worst, error));
    format->full_cache_bytes = full.bytes;
    format->widest_cached = full.widest;
    if (format->sampler.pipeline->with_semantic && format->sampler.dataset->seg_maps)
        CP_TRY(plan_seg_maps(format, error));
    if (options->rotated_boxes)
        format->hull_points =
            cp_most_hull_points(format->sampler.dataset, format->worst.size.height, options->keep_angles);
    return CP_OK;
}

cp_status cp_plan_memory(const cp_batch_format *format, cp_memory_plan *plan, cp_error *error)
{
    const cp_loader_options *options = &format->options;
    size_t resident = cp_resident_bytes();
    *plan = (cp_memory_plan){.process_bytes = cp_size_align(resident, CP_MIB) + PROCESS_ALLOWANCE,
                             .threads = options->threads,
                             .prefetch = options->prefetch,
                             .max_height = format->worst.size.height,
                             .max_width = format->worst.size.width,
                             .max_instances = format->worst.instances};

    size_t free_bytes = cp_plannable_bytes(resident, options->threads);
    size_t budget = options->memory_budget ? options->memory_budget : free_bytes;
    size_t per_batch = cp_batch_buffer_bytes(format),
           per_thread = cp_size_add(cp_workbench_bytes(format), THREAD_ALLOWANCE);
    add_up(plan, format->list.bytes, per_batch, per_thread);
    while (plan->planned_bytes > budget) {
        if (plan->prefetch > 1)
            plan->prefetch--;
        else if (plan->threads > 1)
            plan->threads--;
        else
            return refuse(format, plan, budget, error);
        add_up(plan, format->list.bytes, per_batch, per_thread);
    }

    /* Without a budget, most of the machine is left to the trainer, and the rest is shared among ranks. */
    size_t room = budget - plan->planned_bytes;
    if (!options->memory_budget)
        room /= 4 * (size_t)options->world_size;
    /* A budget may be more than the job is allowed, and the cache would then fill until the job is killed. */
    room = CP_MIN(room, free_bytes - CP_MIN(plan->planned_bytes, free_bytes));
    if (options->cache_limit)
        room = CP_MIN(room, options->cache_limit);
    room = room / CP_MIB * CP_MIB;
    bool was_reduced = plan->prefetch < options->prefetch || plan->threads < options->threads;
    if (!options->no_cache && !was_reduced && room > cp_image_cache_table_bytes(format->sampler.dataset))
        plan->cache_bytes = CP_MIN(cp_pages_size(format->full_cache_bytes), room);
    add_up(plan, format->list.bytes, per_batch, per_thread);
    return CP_OK;
}
