#include "loader/workbench.h"

static size_t carve(cp_workbench *bench, const cp_batch_format *format, void *block)
{
    cp_carver carver = {.base = block};
    if (format->sampler.pipeline->with_semantic)
        cp_semantic_carve(&bench->semantic, &carver, format->worst.size, format->seg_map_pixels);
    if (format->options.rotated_boxes)
        cp_hull_carve(&bench->hull, &carver, format->hull_points);
    if (format->options.cache_dir)
        cp_disk_cache_carve(&bench->disk, &carver, format->widest_cached);
    return carver.used;
}

size_t cp_workbench_bytes(const cp_batch_format *format)
{
    size_t own = carve(&(cp_workbench){0}, format, NULL);
    return cp_size_add(cp_renderer_bytes(&format->worst), own ? cp_pages_size(own) : 0);
}

cp_status cp_workbench_init(cp_workbench *bench, const cp_batch_format *format, cp_error *error)
{
    CP_TRY(cp_renderer_init(&bench->renderer, format->sampler.pipeline, &format->worst, format->options.exact,
                            error));
    bench->block_bytes = carve(bench, format, NULL);
    if (!bench->block_bytes)
        return CP_OK;
    if (!(bench->block = cp_pages_alloc(bench->block_bytes)))
        return cp_fail_memory(error, "a thread's buffers");
    carve(bench, format, bench->block);
    return CP_OK;
}

void cp_workbench_free(cp_workbench *bench)
{
    cp_renderer_free(&bench->renderer);
    cp_pages_free(bench->block, bench->block_bytes);
}
