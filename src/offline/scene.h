/* One picture with its labels, on its way to becoming tiles: a source image, shrunk or baked if asked. */
#ifndef CP_OFFLINE_SCENE_H
#define CP_OFFLINE_SCENE_H

#include "coco/rle.h"
#include "coco/writer.h"
#include "loader/render.h"
#include "offline/build.h"
#include "offline/tiling.h"

/* A thread keeps one, and reuses it. */
typedef struct {
    cp_renderer renderer;
    cp_record_source records;
    cp_rle rle;

    cp_sample sample;
    cp_picture picture;
    bool untouched; /* the picture is the file's own */
    cp_tiling tiling;
    uint32_t *instance_of_item;
    void *block;
    size_t block_bytes;
} cp_scene;

/* Free it whether or not this succeeds. */
cp_status cp_scene_init(cp_scene *scene, const cp_dataset *dataset, const cp_build_options *options,
                        const cp_worst_case *worst, cp_error *error);
void cp_scene_free(cp_scene *scene);

/* Scene `number` is usable image number % count, in round number / count. */
cp_status cp_scene_plan(cp_scene *scene, const cp_build_options *options, size_t number, cp_error *error);
cp_status cp_scene_paint(cp_scene *scene, const cp_build_options *options, cp_error *error);
cp_status cp_scene_choose_tiles(cp_scene *scene, const cp_build_options *options, cp_error *error);

static inline cp_instance *cp_scene_instance(const cp_scene *scene, size_t item)
{
    return &scene->sample.instances[scene->instance_of_item[item]];
}

/* The members of a tile's records, but for the ids that tie them together. */
cp_status cp_scene_put_image(cp_scene *scene, cp_rect tile, const char *file_name, cp_buffer *out,
                             cp_error *error);
cp_status cp_scene_put_annotation(cp_scene *scene, cp_rect tile, size_t item, cp_buffer *out,
                                  cp_error *error);

#endif
