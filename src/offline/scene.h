/* One picture with its labels, on its way to becoming tiles: a source image, shrunk or baked if asked. */
#ifndef CP_OFFLINE_SCENE_H
#define CP_OFFLINE_SCENE_H

#include "coco/writer.h"
#include "loader/render.h"
#include "offline/build.h"
#include "offline/mask_runs.h"
#include "offline/patches.h"
#include "offline/tiling.h"

/* A thread keeps one, and reuses it. */
typedef struct {
    const cp_build_options *options;
    cp_renderer renderer;
    cp_record_source records;
    cp_rle rle;
    cp_edge_list edges;

    size_t number;
    cp_sample sample;
    cp_picture picture;     /* its pixels are all there only if a pipeline made them */
    bool native;            /* it has the file's own channels and depth, rather than 8-bit RGB */
    cp_image_format format; /* of its tiles */
    bool untouched;         /* the picture is the file's own */
    cp_tiling tiling;
    cp_patched_mask *masks; /* for each item; without patches unless it is shaped */
    size_t *pieces;         /* for each item, the tiles that show it */

    uint32_t *nearby; /* room for a list of items */
    cp_patch *patches;
    size_t patch_capacity;
    uint8_t *pixels;
    int reduction; /* at which the source is decoded, while it is shrunk */
    double *sums;  /* for one row, while it is shrunk */
    void *block;
    size_t block_bytes;
} cp_scene;

/* What cp_scene_init takes. */
size_t cp_scene_bytes(const cp_build_options *options, const cp_worst_case *worst);

/* Free it whether or not this succeeds. */
cp_status cp_scene_init(cp_scene *scene, const cp_dataset *dataset, const cp_build_options *options,
                        const cp_worst_case *worst, cp_error *error);
void cp_scene_free(cp_scene *scene);

/* Scene `number` is usable image number % count, in round number / count. */
cp_status cp_scene_plan(cp_scene *scene, size_t number, cp_error *error);
cp_status cp_scene_choose_tiles(cp_scene *scene, cp_error *error);

static inline const cp_instance *cp_scene_instance(const cp_scene *scene, size_t item)
{
    return scene->masks[item].instance;
}

/* ---- scene_rows.c ---- */

cp_image_format cp_tile_format(const cp_dataset *dataset, const cp_image *image);

/* Describes the picture, and renders it if it is a pipeline's. */
cp_status cp_scene_paint(cp_scene *scene, cp_error *error);

/* Always pair the first and the last. Ask for each row of `part` in turn; it is NULL after a failure, which
 * the last reports. The part is the whole picture, unless the scene is an untouched slide. */
void cp_scene_begin_rows(cp_scene *scene, cp_rect part);
const uint8_t *cp_scene_row(cp_scene *scene, int y);
cp_status cp_scene_end_rows(cp_scene *scene, cp_error *error);

/* ---- scene_records.c ---- */

/* The members of a tile's records, but for the ids that tie them together. */
cp_status cp_scene_put_image(cp_scene *scene, cp_rect tile, const char *file_name, cp_buffer *out,
                             cp_error *error);
cp_status cp_scene_put_annotation(cp_scene *scene, cp_rect tile, size_t item, cp_buffer *out,
                                  cp_error *error);

#endif
