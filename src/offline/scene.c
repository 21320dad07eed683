#include "offline/scene.h"

#include <stdlib.h>

#include "base/memory.h"
#include "loader/sampler.h"

static void carve(cp_scene *scene, cp_carver *carver, cp_room room)
{
    cp_sample_carve(&scene->sample, carver, room);
    CP_CARVE(carver, scene->tiling.items, room.instances);
    CP_CARVE(carver, scene->instance_of_item, room.instances);
}

cp_status cp_scene_init(cp_scene *scene, const cp_dataset *dataset, const cp_build_options *options,
                        const cp_worst_case *worst, cp_error *error)
{
    CP_TRY(cp_record_source_open(&scene->records, dataset, error));
    CP_TRY(cp_renderer_init(&scene->renderer, options->pipeline, worst, options->exact, error));
    scene->sample.workspace = &scene->renderer.workspace;
    cp_carver measuring = {0};
    carve(scene, &measuring, worst->room);
    if (!(scene->block = cp_pages_alloc(scene->block_bytes = measuring.used)))
        return cp_fail_memory(error, "an image's instances");
    carve(scene, &(cp_carver){.base = scene->block}, worst->room);
    return CP_OK;
}

void cp_scene_free(cp_scene *scene)
{
    cp_renderer_free(&scene->renderer);
    cp_record_source_close(&scene->records);
    free(scene->rle.lengths);
    cp_pages_free(scene->block, scene->block_bytes);
    free(scene->picture.pixels);
    free(scene->tiling.tiles);
}

cp_status cp_scene_plan(cp_scene *scene, const cp_build_options *options, size_t number, cp_error *error)
{
    const cp_dataset *dataset = scene->records.dataset;
    cp_sample *sample = &scene->sample;
    cp_position at = {number / dataset->usable_count, number % dataset->usable_count};
    scene->untouched = false;
    if (options->pipeline)
        return cp_sampler_plan(&(cp_sampler){dataset, options->pipeline, options->seed, false}, at, &(int){0},
                               sample, error);
    cp_sample_begin(sample, (cp_origin){dataset, .image = &dataset->images[dataset->usable[at.position]]},
                    true);
    double scale = (double)options->max_side / CP_MAX(sample->width, sample->height);
    scene->untouched = !options->max_side || scale >= 1;
    if (!scene->untouched)
        cp_sample_resize(sample, CP_MAX(cp_floor(sample->width * scale + 0.5), 1),
                         CP_MAX(cp_floor(sample->height * scale + 0.5), 1));
    return CP_OK;
}

cp_status cp_scene_paint(cp_scene *scene, const cp_build_options *options, cp_error *error)
{
    cp_sample *sample = &scene->sample;
    cp_picture *picture = &scene->picture;
    free(picture->pixels);
    picture->pixels = NULL;
    if (options->pipeline) {
        CP_TRY(cp_picture_alloc(picture, sample->width, sample->height, 3, 1, error));
        cp_render_target target = {picture->pixels, picture->width, picture->height,
                                   CP_UINT8,        CP_NHWC,        .order = CP_RGB};
        return cp_render(&scene->renderer, sample, &target, error);
    }
    cp_decode_request request = {cp_dataset_text(sample->origin.dataset, sample->origin.image->path),
                                 &sample->origin.image->info, 1, .native = true};
    CP_TRY(cp_decode_new(&request, picture, error));
    if (scene->untouched)
        return CP_OK;
    cp_picture full = *picture;
    cp_status status =
        cp_picture_alloc(picture, sample->width, sample->height, full.channels, full.channel_bytes, error);
    if (status == CP_OK)
        cp_picture_shrink(&full, picture);
    free(full.pixels);
    return status;
}

static bool item_shows(void *context, size_t item, cp_rect tile)
{
    cp_scene *scene = context;
    const cp_instance *instance = cp_scene_instance(scene, item);
    if (!instance->shaped)
        return true;
    cp_bitmap bitmap = cp_instance_draw(&scene->sample, instance, tile);
    return cp_bitmap_measure(&bitmap).area > 0;
}

/* A label too thin to cover any pixel is kept all the same, wherever its box is whole. */
static cp_tile_item describe_item(cp_sample *sample, cp_instance *instance)
{
    cp_rect box = cp_box_cover(cp_box_clip(instance->box, cp_layer_of(sample, instance)->visible.bounds));
    cp_tile_item item = {.pixels = box, .whole = box, .crowd = instance->state == CP_IGNORED};
    if (!instance->shaped)
        return item;
    instance->measured = false;
    item.whole = cp_rect_union(box, cp_instance_reach(sample, instance));
    cp_instance_measure(sample, instance);
    if (instance->mask.area || item.crowd)
        item.pixels = instance->mask.extent;
    return item;
}

cp_status cp_scene_choose_tiles(cp_scene *scene, const cp_build_options *options, cp_error *error)
{
    cp_sample *sample = &scene->sample;
    cp_tiling *tiling = &scene->tiling;
    *tiling = (cp_tiling){.items = tiling->items,
                          .canvas = cp_sample_canvas(sample),
                          .max_items = options->max_instances ? options->max_instances : SIZE_MAX,
                          .max_width = options->tile.width ? options->tile.width : CP_MAX_SIDE,
                          .max_height = options->tile.height ? options->tile.height : CP_MAX_SIDE,
                          .shows = item_shows,
                          .context = scene,
                          .tiles = tiling->tiles,
                          .tile_capacity = tiling->tile_capacity};
    for (uint32_t i = 0; i < (uint32_t)sample->instance_count; i++) {
        if (sample->instances[i].state != CP_LABELLED && sample->instances[i].state != CP_IGNORED)
            continue;
        cp_tile_item item = describe_item(sample, &sample->instances[i]);
        if (cp_rect_empty(item.pixels))
            continue;
        scene->instance_of_item[tiling->item_count] = i;
        tiling->items[tiling->item_count++] = item;
    }
    if (sample->fault)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s: %s",
                       cp_dataset_text(sample->origin.dataset, sample->origin.image->path), sample->fault);
    return cp_tiling_run(tiling, error);
}
