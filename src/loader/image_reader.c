#include "loader/image_reader.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

void cp_disk_cache_carve(cp_disk_cache *disk, cp_carver *carver, int width)
{
    CP_CARVE(carver, disk->band, cp_cache_band_bytes(width));
    for (int i = 0; i < 2; i++)
        CP_CARVE(carver, disk->rows[i], 3 * cp_size_align((size_t)width, CP_CACHE_TILE_WIDTH) + CP_ROW_SLACK);
}

static void close_entry(cp_cache_entry *entry)
{
    if (entry->descriptor >= 0)
        close(entry->descriptor);
    entry->descriptor = -1;
}

/* A damaged image gets no entry, so that it fails or not exactly as it would without the cache. */
static void make_entry(cp_image_reader *reader)
{
    cp_cache_folder *folder = reader->disk->folder;
    cp_cache_entry *entry = &reader->entry;
    entry->descriptor = cp_cache_folder_claim(folder, entry->header.key, entry->bytes);
    if (entry->descriptor < 0)
        return;
    int write_error;
    bool complete =
        cp_cache_entry_write(entry, &reader->request, reader->decoder, reader->disk->band, &write_error);
    if (write_error)
        cp_cache_folder_stop_writing(folder, write_error);
    cp_cache_folder_finish(folder, entry->header.key, entry->descriptor, complete);
    if (!complete)
        close_entry(entry);
}

static void open_entry(cp_image_reader *reader)
{
    cp_cache_entry *entry = &reader->entry;
    if (!cp_cache_entry_describe(entry, &reader->request))
        return;
    entry->descriptor = cp_cache_folder_open_entry(reader->disk->folder, entry->header.key, entry->bytes);
    if (entry->descriptor >= 0) {
        posix_fadvise(entry->descriptor, 0, 0, POSIX_FADV_RANDOM); /* or the system would read all of it */
        if (cp_cache_entry_is_current(entry))
            return;
        close_entry(entry);
    }
    make_entry(reader);
}

void cp_image_reader_begin(cp_image_reader *reader, const cp_decode_request *request)
{
    reader->request = *request;
    if (cp_rect_empty(request->window))
        reader->request.window = cp_reduced_rect(request->info, request->reduction);
    reader->entry.descriptor = -1;
    reader->band = reader->rows[0].y = reader->rows[1].y = -1;
    /* A slide has tiles already, and one entry of it could fill the disk. */
    if (reader->disk && !cp_image_is_slide(request->info))
        open_entry(reader);
    if (reader->entry.descriptor < 0)
        cp_decoder_begin(reader->decoder, &reader->request);
}

/* If it is damaged, the decoder takes over from this row, and the next reader makes the entry again. */
static void read_band(cp_image_reader *reader, int y)
{
    reader->band = y / CP_CACHE_TILE_HEIGHT;
    if (cp_cache_entry_read_band(&reader->entry, reader->request.window, y, reader->disk->band))
        return;
    close_entry(&reader->entry);
    cp_cache_folder_remove_entry(reader->disk->folder, reader->entry.header.key);
    cp_decoder_begin(reader->decoder, &reader->request);
}

const uint8_t *cp_image_reader_row(cp_image_reader *reader, int y)
{
    for (int i = 0; i < 2; i++)
        if (reader->rows[i].y == y)
            return reader->rows[i].pixels;
    if (reader->entry.descriptor >= 0 && reader->band != y / CP_CACHE_TILE_HEIGHT)
        read_band(reader, y);
    if (reader->entry.descriptor < 0)
        return cp_decoder_row(reader->decoder, y);
    int older = reader->rows[1].y < reader->rows[0].y;
    reader->rows[older].y = y;
    reader->rows[older].pixels =
        cp_cache_band_row(reader->disk->band, reader->request.window, y, reader->disk->rows[older]);
    return reader->rows[older].pixels;
}

cp_status cp_image_reader_end(cp_image_reader *reader, cp_error *error)
{
    if (reader->entry.descriptor < 0)
        return cp_decoder_end(reader->decoder, error);
    close_entry(&reader->entry);
    return CP_OK;
}

cp_status cp_image_reader_read(cp_image_reader *reader, const cp_decode_request *request,
                               const cp_picture *into, cp_error *error)
{
    cp_image_reader_begin(reader, request);
    cp_rect window = reader->request.window;
    const uint8_t *row;
    for (int y = window.y1; y < window.y2 && (row = cp_image_reader_row(reader, y)); y++)
        memcpy(cp_picture_at(into, 0, y - window.y1), row, 3 * (size_t)cp_rect_width(window));
    return cp_image_reader_end(reader, error);
}
