/* Shows the network any window of an image, as a test pipeline makes it. The whole is never held, so memory
 * follows the window and not the image. */
#ifndef CD_MODEL_PREDICT_TILE_READER_H
#define CD_MODEL_PREDICT_TILE_READER_H

#include "loader/render.h"
#include "model/weights/metadata.h"

typedef struct {
    /* The caller sets these, and zeroes the rest. */
    const cp_dataset *dataset;
    cp_channel_order order;
    bool exact;
    cp_size window;     /* opening cuts it to the largest image */
    int windows_across; /* how many neighbours in a row are decoded together, as one band */

    cp_pipeline *pipeline;
    cp_worst_case worst;
    size_t bytes;
    cp_renderer renderer;
    void *block;
    size_t block_bytes;

    cp_sample sample; /* the image that is being viewed, with its padding */
    cp_map to_image;
    cp_size unpadded;
    uint8_t *band_pixels, *window_pixels;
    cp_rect band;
    int32_t sizes[2];
    uint64_t no_masks;
    cp_batch batch;
} cd_tile_reader;

/* The faults of `pipeline`, a list of transforms, are reported under `name`. Free the reader whatever
 * happens. */
cp_status cd_tile_reader_open(cd_tile_reader *reader, const cJSON *pipeline, const char *name,
                              cp_error *error);
void cd_tile_reader_free(cd_tile_reader *reader);

/* Moves to another image. It reads no pixels yet. */
cp_status cd_tile_reader_seek(cd_tile_reader *reader, const cp_image *image, cp_error *error);

/* Makes `batch` of a part of the sample. It fails if the image cannot be decoded. Going row by row is
 * quickest. */
cp_status cd_tile_reader_read(cd_tile_reader *reader, cp_rect part, cp_error *error);

#endif
