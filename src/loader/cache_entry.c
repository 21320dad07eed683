#include "loader/cache_entry.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc32.h"
#include "base/files.h"
#include "base/name_table.h"

/* Raise it whenever the layout changes, or the pixels that some file decodes to. */
enum { FORMAT_VERSION = 1 };

/* A tile is its pixels and then its CRC, padded so that the next begins on a cache line. */
enum {
    TILE_ROW_BYTES = 3 * CP_CACHE_TILE_WIDTH,
    TILE_PIXEL_BYTES = TILE_ROW_BYTES * CP_CACHE_TILE_HEIGHT,
    TILE_BYTES = TILE_PIXEL_BYTES + 64
};

_Static_assert(sizeof(cp_cache_header) == 256, "the header has no padding, and ends on a cache line");

static size_t tiles_across(int width)
{
    return (size_t)cp_divide_up(width, CP_CACHE_TILE_WIDTH);
}

size_t cp_cache_band_bytes(int width)
{
    return tiles_across(width) * TILE_BYTES;
}

/* ---- The header ---- */

static cp_cache_settings settings_of(const cp_image_info *info, int reduction)
{
    const cp_tone *tone = &info->tone;
    cp_cache_settings settings = {.width = (uint32_t)info->width,
                                  .height = (uint32_t)info->height,
                                  .reduction = (uint32_t)reduction,
                                  .orientation = info->orientation,
                                  .format = info->format,
                                  .channels = info->channels,
                                  .channel_bytes = info->channel_bytes,
                                  .sample_type = info->sample_type,
                                  .has_alpha = info->has_alpha,
                                  .significant_bits = info->significant_bits,
                                  .pages = info->pages,
                                  .tone_channel_count = tone->channel_count,
                                  .tone_ranged = tone->ranged};
    for (int c = 0; c < 3; c++) {
        settings.tone_channels[c] = tone->channels[c];
        settings.tone_low[c] = tone->low[c];
        settings.tone_high[c] = tone->high[c];
    }
    return settings;
}

static uint64_t key_of(const char *real_path, const cp_cache_settings *settings)
{
    char text[16];
    snprintf(text, sizeof text, "%08x", (unsigned)cp_crc32(0, settings, sizeof *settings));
    return cp_hash_text(cp_hash_text(CP_HASH_START, text), real_path);
}

bool cp_cache_entry_describe(cp_cache_entry *entry, const cp_decode_request *request)
{
    char real_path[PATH_MAX];
    struct stat file;
    if (!realpath(request->path, real_path) || stat(real_path, &file) != 0)
        return false;
    /* The time of change catches a file that was replaced by a copy with the old time of modification. */
    cp_cache_header header = {.magic = "cptiles",
                              .version = FORMAT_VERSION,
                              .decoder_version = cp_decoder_version(),
                              .release = CP_VERSION,
                              .inode = (int64_t)file.st_ino,
                              .size = file.st_size,
                              .modified = {file.st_mtim.tv_sec, file.st_mtim.tv_nsec},
                              .changed = {file.st_ctim.tv_sec, file.st_ctim.tv_nsec},
                              .settings = settings_of(request->info, request->reduction)};
    header.key = key_of(real_path, &header.settings);
    cp_rect whole = cp_reduced_rect(request->info, request->reduction);
    size_t bands = (size_t)cp_divide_up(whole.y2, CP_CACHE_TILE_HEIGHT);
    *entry = (cp_cache_entry){
        .header = header,
        .header_crc = cp_crc32(0, &header, sizeof header),
        .whole = whole,
        .bytes = cp_size_add(sizeof header, cp_size_mul(bands, cp_cache_band_bytes(whole.x2))),
        .descriptor = -1};
    return true;
}

bool cp_cache_entry_is_current(const cp_cache_entry *entry)
{
    uint8_t found[sizeof entry->header];
    return cp_read_bytes(entry->descriptor, found, sizeof found, 0) == sizeof found &&
           memcmp(found, (const uint8_t *)&entry->header, sizeof found) == 0;
}

/* ---- Tiles ---- */

static size_t tile_number(const cp_cache_entry *entry, int x, int y)
{
    return (size_t)(y / CP_CACHE_TILE_HEIGHT) * tiles_across(entry->whole.x2) +
           (size_t)(x / CP_CACHE_TILE_WIDTH);
}

static off_t tile_offset(size_t number)
{
    return (off_t)(sizeof(cp_cache_header) + number * TILE_BYTES);
}

/* It depends on the tile's entry and place too, so a block of some other file does not pass. */
static uint32_t tile_crc(const cp_cache_entry *entry, size_t number, const uint8_t *tile)
{
    return cp_crc32(entry->header_crc + (uint32_t)number, tile, TILE_PIXEL_BYTES);
}

static bool write_all(int descriptor, const void *bytes, size_t length, off_t offset, int *write_error)
{
    for (size_t done = 0; done < length;) {
        ssize_t wrote = pwrite(descriptor, (const char *)bytes + done, length - done, offset + (off_t)done);
        if (wrote <= 0) {
            *write_error = wrote ? errno : ENOSPC;
            return false;
        }
        done += (size_t)wrote;
    }
    return true;
}

static bool decode_band(const cp_cache_entry *entry, cp_decoder *decoder, int top, uint8_t *band)
{
    size_t row_bytes = 3 * (size_t)entry->whole.x2, count = tiles_across(entry->whole.x2);
    memset(band, 0, count * TILE_BYTES);
    for (int y = top; y < CP_MIN(top + CP_CACHE_TILE_HEIGHT, entry->whole.y2); y++) {
        const uint8_t *row = cp_decoder_row(decoder, y);
        if (!row)
            return false;
        uint8_t *to = band + (size_t)(y - top) * TILE_ROW_BYTES;
        for (size_t at = 0; at < row_bytes; at += TILE_ROW_BYTES, to += TILE_BYTES)
            memcpy(to, row + at, CP_MIN(row_bytes - at, TILE_ROW_BYTES));
    }
    for (size_t i = 0; i < count; i++) {
        uint8_t *tile = band + i * TILE_BYTES;
        uint32_t crc = tile_crc(entry, tile_number(entry, 0, top) + i, tile);
        memcpy(tile + TILE_PIXEL_BYTES, &crc, sizeof crc);
    }
    return true;
}

bool cp_cache_entry_write(const cp_cache_entry *entry, const cp_decode_request *request, cp_decoder *decoder,
                          uint8_t *band, int *write_error)
{
    *write_error = 0;
    cp_decode_request all = {.path = request->path, .info = request->info, .reduction = request->reduction};
    bool good = write_all(entry->descriptor, &entry->header, sizeof entry->header, 0, write_error);
    cp_decoder_begin(decoder, &all);
    for (int top = 0; good && top < entry->whole.y2; top += CP_CACHE_TILE_HEIGHT)
        good = decode_band(entry, decoder, top, band) &&
               write_all(entry->descriptor, band, cp_cache_band_bytes(entry->whole.x2),
                         tile_offset(tile_number(entry, 0, top)), write_error);
    return cp_decoder_end(decoder, NULL) == CP_OK && good;
}

static size_t tiles_in(cp_rect window)
{
    return tiles_across(window.x2) - (size_t)(window.x1 / CP_CACHE_TILE_WIDTH);
}

bool cp_cache_entry_read_band(const cp_cache_entry *entry, cp_rect window, int y, uint8_t *band)
{
    size_t first = tile_number(entry, window.x1, y), count = tiles_in(window), bytes = count * TILE_BYTES;
    if (cp_read_bytes(entry->descriptor, band, bytes, tile_offset(first)) != (ssize_t)bytes)
        return false;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *tile = band + i * TILE_BYTES;
        uint32_t crc = tile_crc(entry, first + i, tile);
        if (memcmp(tile + TILE_PIXEL_BYTES, &crc, sizeof crc) != 0)
            return false;
    }
    return true;
}

const uint8_t *cp_cache_band_row(const uint8_t *band, cp_rect window, int y, uint8_t *row)
{
    const uint8_t *from = band + (size_t)(y % CP_CACHE_TILE_HEIGHT) * TILE_ROW_BYTES;
    for (size_t i = 0, count = tiles_in(window); i < count; i++)
        memcpy(row + i * TILE_ROW_BYTES, from + i * TILE_BYTES, TILE_ROW_BYTES);
    return row + 3 * (size_t)(window.x1 % CP_CACHE_TILE_WIDTH);
}
