/* One file of the disk cache: an image at one reduction, as upright 8-bit RGB.
 *
 * A header says what it was made from. Tiles of 64x32 pixels follow, row by row, and each has a CRC. A row of
 * tiles is a band, and the tiles that a window needs of one band are one read. */
#ifndef CP_LOADER_CACHE_ENTRY_H
#define CP_LOADER_CACHE_ENTRY_H

#include "image/decoder.h"

enum { CP_CACHE_TILE_WIDTH = 64, CP_CACHE_TILE_HEIGHT = 32 };

/* All that decides the pixels, beside the file itself. It has no padding, so it can be hashed. */
typedef struct {
    uint32_t width, height, reduction, orientation;
    uint32_t format, channels, channel_bytes, sample_type, has_alpha, significant_bits, pages;
    uint32_t tone_channel_count, tone_channels[3], tone_ranged;
    float tone_low[3], tone_high[3];
} cp_cache_settings;

/* An entry is good if its header equals the one that would be written now. Numbers have the machine's byte
 * order, so an entry from a machine with the other is made again. */
typedef struct {
    char magic[8];
    uint32_t version, decoder_version;
    char release[32];
    uint64_t key; /* a hash of the file's real path and the settings, which names the entry */
    int64_t inode, size, modified[2], changed[2];
    cp_cache_settings settings;
    uint8_t zeros[64];
} cp_cache_header;

typedef struct {
    cp_cache_header header;
    uint32_t header_crc;
    cp_rect whole;
    size_t bytes;   /* of the file */
    int descriptor; /* the caller opens and closes it */
} cp_cache_entry;

/* What the entry for this request must be. False if the image's file cannot be found. */
bool cp_cache_entry_describe(cp_cache_entry *entry, const cp_decode_request *request);

bool cp_cache_entry_is_current(const cp_cache_entry *entry);

/* The size of `band`, for an image of this width. */
size_t cp_cache_band_bytes(int width);

/* Decodes all of the image into the file. After a failure, `*write_error` is errno, or 0 for a damaged image.
 */
bool cp_cache_entry_write(const cp_cache_entry *entry, const cp_decode_request *request, cp_decoder *decoder,
                          uint8_t *band, int *write_error);

/* Reads the tiles that hold the window's part of row `y`. False if one of them is damaged. */
bool cp_cache_entry_read_band(const cp_cache_entry *entry, cp_rect window, int y, uint8_t *band);

/* Gathers that row from them. `row` holds the image's width, rounded up to whole tiles. Returns the window's
 * first pixel. */
const uint8_t *cp_cache_band_row(const uint8_t *band, cp_rect window, int y, uint8_t *row);

#endif
