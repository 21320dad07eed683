/* A window of an image's pixels, row by row: from the disk cache if there is one, and otherwise from the
 * decoder. The rows and the failures are the same either way. */
#ifndef CP_LOADER_IMAGE_READER_H
#define CP_LOADER_IMAGE_READER_H

#include "base/memory.h"
#include "loader/cache_entry.h"
#include "loader/cache_folder.h"

/* One thread's access to the disk cache. */
typedef struct cp_disk_cache {
    cp_cache_folder *folder; /* the owner sets this */
    uint8_t *band, *rows[2];
} cp_disk_cache;

/* Provides the buffers, for images of up to this width. */
void cp_disk_cache_carve(cp_disk_cache *disk, cp_carver *carver, int width);

typedef struct {
    cp_decoder *decoder;
    const cp_disk_cache *disk; /* may be NULL */

    cp_decode_request request;
    cp_cache_entry entry; /* the decoder gives the rows if this has no descriptor */
    int band;             /* the one that has been read, or -1 */
    struct {
        const uint8_t *pixels;
        int y;
    } rows[2];
} cp_image_reader;

/* Set the first two fields. Then these work as the decoder's functions do, for 8-bit RGB. */
void cp_image_reader_begin(cp_image_reader *reader, const cp_decode_request *request);
const uint8_t *cp_image_reader_row(cp_image_reader *reader, int y);
cp_status cp_image_reader_end(cp_image_reader *reader, cp_error *error);

/* All three, into a picture of the window's size. */
cp_status cp_image_reader_read(cp_image_reader *reader, const cp_decode_request *request,
                               const cp_picture *into, cp_error *error);

#endif
