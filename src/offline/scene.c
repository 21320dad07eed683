#include "offline/scene.h"

#include <stdlib.h>

#include "base/memory.h"
#include "loader/sampler.h"

static size_t carve(cp_scene *scene, const cp_worst_case *worst, void *block)
{
    enum { MOST_CHANNELS = 4, MOST_SPARE_PATCHES = 1 << 19 };
    cp_carver carver = {.base = block};
    size_t instances = worst->room.instances, width = (size_t)worst->size.width;
    cp_sample_carve(&scene->sample, &carver, worst->room);
    CP_CARVE(&carver, scene->tiling.items, instances);
    CP_CARVE(&carver, scene->masks, instances);
    CP_CARVE(&carver, scene->pieces, instances);
    CP_CARVE(&carver, scene->nearby, instances);
    scene->patch_capacity = instances + CP_MIN(cp_size_mul(instances, CP_MOST_PATCHES), MOST_SPARE_PATCHES);
    CP_CARVE(&carver, scene->patches, scene->patch_capacity);
    if (scene->options->pipeline) {
        CP_CARVE(&carver, scene->pixels, 3 * width * (size_t)worst->size.height + CP_ROW_SLACK);
    } else if (scene->options->max_side) {
        CP_CARVE(&carver, scene->pixels, width * MOST_CHANNELS * sizeof(uint16_t));
        CP_CARVE(&carver, scene->sums, width * MOST_CHANNELS);
    }
    return carver.used;
}

size_t cp_scene_bytes(const cp_build_options *options, const cp_worst_case *worst)
{
    size_t own = carve(&(cp_scene){.options = options}, worst, NULL);
    return cp_size_add(cp_pages_size(own), cp_renderer_bytes(worst));
}

cp_status cp_scene_init(cp_scene *scene, const cp_dataset *dataset, const cp_build_options *options,
                        const cp_worst_case *worst, cp_error *error)
{
    scene->options = options;
    CP_TRY(cp_record_source_open(&scene->records, dataset, error));
    CP_TRY(cp_renderer_init(&scene->renderer, options->pipeline, worst, options->exact, error));
    scene->sample.workspace = &scene->renderer.workspace;
    scene->block_bytes = carve(scene, worst, NULL);
    scene->block = cp_pages_alloc(scene->block_bytes);
    if (!scene->block)
        return cp_fail_memory(error, "a thread's buffers");
    carve(scene, worst, scene->block);
    return CP_OK;
}

void cp_scene_free(cp_scene *scene)
{
    cp_renderer_free(&scene->renderer);
    cp_record_source_close(&scene->records);
    free(scene->rle.lengths);
    free(scene->edges.rows);
    cp_pages_free(scene->block, scene->block_bytes);
    free(scene->tiling.tiles);
}

cp_status cp_scene_plan(cp_scene *scene, size_t number, cp_error *error)
{
    const cp_build_options *options = scene->options;
    const cp_dataset *dataset = scene->records.dataset;
    cp_sample *sample = &scene->sample;
    cp_position at = {number / dataset->usable_count, number % dataset->usable_count};
    scene->number = number;
    scene->untouched = false;
    if (options->pipeline) {
        cp_sampler sampler = {.dataset = dataset, .pipeline = options->pipeline, .seed = options->seed};
        int attempt = 0;
        return cp_sampler_plan(&sampler, at, &attempt, sample, error);
    }
    const cp_image *image = &dataset->images[dataset->usable[at.position]];
    cp_sample_begin(sample, (cp_origin){.dataset = dataset, .image = image}, true);
    cp_sample_take_instances(sample);
    double scale = (double)options->max_side / CP_MAX(sample->width, sample->height);
    scene->untouched = !options->max_side || scale >= 1;
    if (!scene->untouched) {
        cp_size size = cp_size_rescaled(cp_sample_size(sample), scale, scale);
        cp_sample_resize(sample, size.width, size.height);
    }
    return CP_OK;
}

static bool item_shows(void *context, size_t item, cp_rect tile)
{
    cp_scene *scene = context;
    const cp_patched_mask *mask = &scene->masks[item];
    return !mask->instance->shaped || cp_patches_show(&scene->sample, mask, tile);
}

/* A label too thin to cover any pixel is kept all the same, wherever its box is whole. */
static cp_tile_item describe_item(cp_sample *sample, cp_instance *instance, cp_patch *patches, size_t room,
                                  cp_patched_mask *mask)
{
    cp_rect box = cp_box_cover(cp_box_clip(instance->box, cp_layer_of(sample, instance)->visible.bounds));
    box = cp_rect_intersect(box, cp_sample_canvas(sample)); /* a scaled edge can round to just past it */
    cp_tile_item item = {.pixels = box, .whole = box, .crowd = instance->state == CP_IGNORED};
    *mask = (cp_patched_mask){.instance = instance};
    if (!instance->shaped)
        return item;
    instance->measured = false;
    item.whole = cp_rect_union(box, cp_instance_reach(sample, instance));
    *mask = cp_find_patches(sample, instance, patches, room);
    if (instance->mask.area || item.crowd)
        item.pixels = instance->mask.extent;
    return item;
}

/* The tiles of a slide are not slides, so they must keep to CP_MAX_PIXELS. */
static int most_side(const cp_scene *scene, int asked)
{
    int limit = cp_image_is_slide(&scene->sample.origin.image->info) ? 1 << 15 : CP_MAX_SIDE;
    return asked ? CP_MIN(asked, limit) : limit;
}

cp_status cp_scene_choose_tiles(cp_scene *scene, cp_error *error)
{
    const cp_build_options *options = scene->options;
    cp_sample *sample = &scene->sample;
    cp_tiling *tiling = &scene->tiling;
    *tiling = (cp_tiling){.items = tiling->items,
                          .canvas = cp_sample_canvas(sample),
                          .max_items = options->max_instances ? options->max_instances : SIZE_MAX,
                          .max_width = most_side(scene, options->tile.width),
                          .max_height = most_side(scene, options->tile.height),
                          .shows = item_shows,
                          .context = scene,
                          .progress = options->progress,
                          .tiles = tiling->tiles,
                          .tile_capacity = tiling->tile_capacity};
    cp_patch *patches = scene->patches;
    for (uint32_t i = 0; i < (uint32_t)sample->instance_count; i++) {
        if (sample->instances[i].state != CP_LABELLED && sample->instances[i].state != CP_IGNORED)
            continue;
        CP_TRY(cp_progress_poll(options->progress, error));
        cp_patched_mask *mask = &scene->masks[tiling->item_count];
        size_t later = (size_t)sample->instance_count - i - 1; /* each of which needs a patch */
        size_t room = scene->patch_capacity - (size_t)(patches - scene->patches) - later;
        cp_tile_item item = describe_item(sample, &sample->instances[i], patches, room, mask);
        if (cp_rect_empty(item.pixels))
            continue;
        patches += mask->count;
        scene->pieces[tiling->item_count] = 0;
        tiling->items[tiling->item_count++] = item;
    }
    if (sample->fault)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s: %s",
                       cp_dataset_text(sample->origin.dataset, sample->origin.image->path), sample->fault);
    return cp_tiling_run(tiling, error);
}
