/* TIFF, through libtiff. Only the strips or tiles that the window touches are decoded, a band of them at a
 * time, and only from the planes and pages whose channels are wanted. */
#include "image/codec.h"

#ifdef CP_HAVE_TIFF

#include <string.h>

#include "image/tiff_file.h"
#include "image/tiff_samples.h"

typedef struct {
    cp_tiff_file file; /* open if any of its channels is wanted */
    cp_tiff_page page;
} page_reader;

typedef struct {
    page_reader *readers; /* one for each page of channels */
    cp_tiff_page layout;  /* of the first that is open */
    cp_tiff_samples samples;
    bool has_palette;
    uint8_t palette[3][256];

    cp_rect window; /* within the level, which may be a pixel smaller than the reduced image */
    uint8_t *block;
    uint8_t *band; /* the window's columns of the rows from `band_top` to `band_bottom` */
    int band_top, band_bottom, band_rows;
    int band_channels;
    size_t band_pixel_bytes, band_stride;
} tiff_codec;

static int file_channel(const cp_codec_job *job, int channel)
{
    return job->picked ? job->picked[channel] : channel;
}

/* Of the band's channels. With a palette, the band holds the one channel of indices. */
static int stored_channel(const cp_codec_job *job, int channel)
{
    return ((const tiff_codec *)job->state)->has_palette ? 0 : file_channel(job, channel);
}

static noreturn void fail_changed(cp_codec_job *job)
{
    cp_codec_fail(job, "it has changed since it was first read");
}

static void open_page(cp_codec_job *job, page_reader *reader, int number)
{
    const cp_image_info *info = job->info;
    if (!cp_tiff_open(&reader->file, job->descriptor, info->heap_bytes))
        cp_codec_fail(job, reader->file.failure);
    cp_tiff_page full = cp_tiff_read_page(&reader->file);
    cp_codec_check_size(job, full.width, full.height);
    if (!cp_tiff_seek(&reader->file, number, &full, job->reduction))
        fail_changed(job);
    cp_tiff_page *page = &reader->page;
    *page = cp_tiff_read_page(&reader->file);
    if (job->reduction == 1)
        cp_codec_check_size(job, page->width, page->height);
    int samples = info->indexed ? 1 : info->channels / info->pages;
    if (cp_tiff_sample_bytes(page) != info->channel_bytes || cp_tiff_sample_type(page) != info->sample_type ||
        page->samples != samples || !page->block_width || !page->block_height)
        fail_changed(job);
}

/* Colour maps have 16 bits, but some writers put 8-bit values there. */
static void read_palette(cp_codec_job *job, tiff_codec *codec)
{
    const uint16_t *colors[3];
    if (codec->layout.bits > 8 ||
        !TIFFGetField(codec->readers->file.tiff, TIFFTAG_COLORMAP, &colors[0], &colors[1], &colors[2]))
        cp_codec_fail(job, "its colour map is missing");
    int count = 1 << codec->layout.bits, shift = 0;
    for (int i = 0; i < 3 * count; i++)
        if (colors[i % 3][i / 3] > 255)
            shift = 8;
    for (int i = 0; i < 3 * count; i++)
        codec->palette[i % 3][i / 3] = (uint8_t)(colors[i % 3][i / 3] >> shift);
}

/* Returns the bytes of the largest block. */
static size_t open_pages(cp_codec_job *job, tiff_codec *codec)
{
    const cp_image_info *info = job->info;
    size_t block_bytes = 0;
    for (int c = 0; c < codec->band_channels; c++) {
        int number = stored_channel(job, c) / (info->channels / info->pages);
        page_reader *reader = &codec->readers[number];
        if (reader->file.tiff)
            continue;
        open_page(job, reader, number);
        if (c == 0)
            codec->layout = reader->page;
        if (reader->page.width != codec->layout.width || reader->page.height != codec->layout.height ||
            !cp_tiff_same_samples(&codec->layout, &reader->page))
            cp_codec_fail(job, "its channels differ in size or type");
        size_t bytes = cp_size_mul(cp_tiff_block_stride(&reader->page), reader->page.block_height);
        block_bytes = CP_MAX(block_bytes, bytes);
    }
    return block_bytes;
}

void cp_tiff_start(cp_codec_job *job)
{
    const cp_image_info *info = job->info;
    tiff_codec *codec = cp_codec_alloc(job, sizeof *codec);
    size_t reader_bytes = info->pages * sizeof(page_reader);
    *codec = (tiff_codec){.readers = memset(cp_codec_alloc(job, reader_bytes), 0, reader_bytes),
                          .has_palette = info->indexed && info->channels == 3 && !job->indices};
    job->state = codec;
    codec->band_channels = codec->has_palette ? 1 : job->channel_count;
    codec->block = cp_codec_alloc(job, open_pages(job, codec));
    const cp_tiff_page *layout = &codec->layout;
    if (codec->has_palette)
        read_palette(job, codec);
    codec->samples = (cp_tiff_samples){.bits = layout->bits,
                                       .type = info->sample_type,
                                       .bytes = info->channel_bytes,
                                       .indices = job->indices || codec->has_palette};
    codec->samples.inverted = layout->photometric == PHOTOMETRIC_MINISWHITE && !codec->samples.indices &&
                              info->sample_type == CP_SAMPLE_UNSIGNED;

    int width = (int)layout->width, height = (int)layout->height;
    codec->window = (cp_rect){CP_MIN(job->window.x1, width - 1), CP_MIN(job->window.y1, height - 1),
                              CP_MIN(job->window.x2, width), CP_MIN(job->window.y2, height)};
    codec->band_pixel_bytes = (size_t)codec->band_channels * info->channel_bytes;
    codec->band_stride = (size_t)cp_rect_width(codec->window) * codec->band_pixel_bytes;
    size_t most_rows = layout->tiled ? CP_MAX(CP_BAND_BYTES / codec->band_stride, 1) : SIZE_MAX;
    codec->band_rows = (int)CP_MIN(most_rows, layout->block_height);
    codec->band = cp_codec_alloc(job, codec->band_stride * (size_t)codec->band_rows);
}

/* Decodes the block whose corner is at x, y. `rows` of it are needed. */
static void read_block(cp_codec_job *job, page_reader *reader, cp_rect corner, int plane, int rows)
{
    tiff_codec *codec = job->state;
    TIFF *tiff = reader->file.tiff;
    const cp_tiff_page *page = &reader->page;
    uint32_t x = (uint32_t)corner.x1, y = (uint32_t)corner.y1;
    uint32_t block = page->tiled ? TIFFComputeTile(tiff, x, y, 0, (uint16_t)plane)
                                 : TIFFComputeStrip(tiff, y, (uint16_t)plane);
    /* JPEG and LZW can stop early. Deflate is much faster on a whole block. */
    if (page->compression != COMPRESSION_JPEG && page->compression != COMPRESSION_LZW)
        rows = (int)(page->tiled ? page->block_height : CP_MIN(page->block_height, page->height - y));
    tmsize_t bytes = (tmsize_t)(cp_tiff_block_stride(page) * (size_t)rows);
    int unknown = 0;
    if (!TIFFGetStrileByteCountWithErr(tiff, block, &unknown) && !unknown) { /* a sparse file leaves it out */
        memset(codec->block, 0, (size_t)bytes);
        return;
    }
    strcpy(reader->file.failure,
           "a strip or tile is damaged"); /* NOLINT(clang-analyzer-security.*): it fits */
    tmsize_t got = page->tiled ? TIFFReadEncodedTile(tiff, block, codec->block, bytes)
                               : TIFFReadEncodedStrip(tiff, block, codec->block, bytes);
    if (got != bytes || reader->file.damaged)
        cp_codec_fail(job, reader->file.failure);
}

/* Copies `part` of the decoded block into the band: one of its channels or, with a negative one, all. */
static void copy_to_band(cp_codec_job *job, const cp_tiff_page *page, cp_rect block, cp_rect part,
                         int channel)
{
    tiff_codec *codec = job->state;
    size_t step = page->planar ? 1 : page->samples, stride = cp_tiff_block_stride(page);
    size_t first = (size_t)(part.x1 - block.x1) * step, to_step = codec->band_pixel_bytes;
    uint8_t *to = codec->band + (size_t)(part.y1 - codec->band_top) * codec->band_stride +
                  (size_t)(part.x1 - codec->window.x1) * codec->band_pixel_bytes;
    int count = cp_rect_width(part);
    if (channel < 0) {
        count *= page->samples;
        step = 1;
        to_step = (size_t)codec->samples.bytes;
    } else {
        first += page->planar ? 0 : (size_t)(stored_channel(job, channel) % page->samples);
        to += channel * codec->samples.bytes;
    }
    for (int y = part.y1; y < part.y2; y++, to += codec->band_stride) {
        const uint8_t *row = codec->block + (size_t)(y - block.y1) * stride;
        const char *fault = cp_tiff_convert_samples(&codec->samples, row, first, step, count, to, to_step);
        if (fault)
            cp_codec_fail(job, fault);
    }
}

static void add_block(cp_codec_job *job, int number, cp_rect block, cp_rect part)
{
    tiff_codec *codec = job->state;
    page_reader *reader = &codec->readers[number];
    const cp_tiff_page *page = &reader->page;
    if (!job->picked && !page->planar && codec->band_channels == page->samples) {
        read_block(job, reader, block, 0, part.y2 - block.y1);
        copy_to_band(job, page, block, part, -1);
        return;
    }
    int decoded_plane = -1;
    for (int c = 0; c < codec->band_channels; c++) {
        if (stored_channel(job, c) / page->samples != number)
            continue;
        int plane = page->planar ? stored_channel(job, c) % page->samples : 0;
        if (plane != decoded_plane)
            read_block(job, reader, block, plane, part.y2 - block.y1);
        decoded_plane = plane;
        copy_to_band(job, page, block, part, c);
    }
}

static void fill_band(cp_codec_job *job, int top)
{
    tiff_codec *codec = job->state;
    int block_end = (top / (int)codec->layout.block_height + 1) * (int)codec->layout.block_height;
    codec->band_top = top;
    codec->band_bottom = CP_MIN(CP_MIN(top + codec->band_rows, block_end), codec->window.y2);
    cp_rect band = {codec->window.x1, top, codec->window.x2, codec->band_bottom};
    for (int number = 0; number < job->info->pages; number++) {
        if (!codec->readers[number].file.tiff)
            continue;
        int width = (int)codec->readers[number].page.block_width;
        int height = (int)codec->readers[number].page.block_height;
        for (int y = band.y1 / height * height; y < band.y2; y += height) {
            for (int x = band.x1 / width * width; x < band.x2; x += width) {
                cp_rect block = {x, y, x + width, y + height};
                add_block(job, number, block, cp_rect_intersect(block, band));
            }
        }
    }
}

const uint8_t *cp_tiff_row(cp_codec_job *job, int y, uint8_t *buffer)
{
    tiff_codec *codec = job->state;
    y = CP_MIN(y, codec->window.y2 - 1);
    if (y >= codec->band_bottom)
        fill_band(job, y);
    const uint8_t *row = codec->band + (size_t)(y - codec->band_top) * codec->band_stride;
    size_t width = (size_t)cp_rect_width(codec->window), pixel_bytes = (size_t)job->pixel_bytes;
    if (codec->has_palette) {
        for (size_t x = 0; x < width; x++)
            for (int c = 0; c < job->channel_count; c++)
                buffer[x * pixel_bytes + (size_t)c] = codec->palette[file_channel(job, c)][row[x]];
    } else {
        memcpy(buffer, row, codec->band_stride);
    }
    /* A level that was rounded down repeats its last column, as it does its last row. */
    for (size_t x = width; x < (size_t)cp_rect_width(job->window); x++)
        memcpy(buffer + x * pixel_bytes, buffer + (x - 1) * pixel_bytes, pixel_bytes);
    return buffer;
}

void cp_tiff_finish(cp_codec_job *job)
{
    tiff_codec *codec = job->state;
    for (int number = 0; number < job->info->pages; number++)
        cp_tiff_close(&codec->readers[number].file);
}

#endif
