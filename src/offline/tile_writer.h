/* Writes the images of a scene's tiles. The scene's rows are read from top to bottom, and each goes to the
 * encoders of the tiles that it crosses. Tiles for which there is no room wait for a further pass. Each tile
 * of a slide has a pass of its own, over just its window. */
#ifndef CP_OFFLINE_TILE_WRITER_H
#define CP_OFFLINE_TILE_WRITER_H

#include "offline/file_names.h"
#include "offline/scene.h"

typedef struct {
    cp_path folder;
    const bool *distinct_names; /* from cp_find_distinct_names */
    size_t encoder_room;        /* bytes for the tiles that are open at once */
    size_t most_open;
} cp_tile_writer;

/* The memory that one open tile takes. */
size_t cp_open_tile_bytes(cp_image_format format, int width);

cp_file_name cp_tile_name(const cp_tile_writer *writer, const cp_scene *scene, cp_rect tile);

/* Whether the tile is the source's own file. */
bool cp_tile_is_copy(const cp_scene *scene, cp_rect tile);

/* CP_ERROR_DATA if the source cannot be decoded, and then none of its tiles is left. */
cp_status cp_write_tiles(const cp_tile_writer *writer, cp_scene *scene, cp_error *error);

#endif
