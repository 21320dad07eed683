#include "image/png_inflate.h"

#include <string.h>
#include <sys/stat.h>

#ifdef CP_HAVE_LIBDEFLATE
#include <libdeflate.h>
#endif

#include "base/crc32.h"
#include "base/files.h"
#include "image/picture.h"

#define MOST_BYTES (16 * CP_MIB)

struct cp_inflated_png {
    const uint8_t *filtered; /* each row is its filter's number, and then its bytes */
    size_t row_bytes;
    int channels, channel_bytes;
    uint8_t *rows[2]; /* the even and the odd */
    int next_row;
};

/* ---- libdeflate ---- */

#ifdef CP_HAVE_LIBDEFLATE

enum { CAN_INFLATE = true };

bool cp_png_inflater_create(cp_codec_job *job)
{
    job->inflater = libdeflate_alloc_decompressor();
    return job->inflater != NULL;
}

void cp_png_inflater_free(cp_codec_job *job)
{
    libdeflate_free_decompressor(job->inflater);
}

static bool inflate_exactly(const cp_codec_job *job, const uint8_t *in, size_t in_bytes, void *out,
                            size_t out_bytes)
{
    return libdeflate_zlib_decompress(job->inflater, in, in_bytes, out, out_bytes, NULL) ==
           LIBDEFLATE_SUCCESS;
}

#else

enum { CAN_INFLATE = false };

bool cp_png_inflater_create(cp_codec_job *job)
{
    job->inflater = NULL;
    return true;
}

void cp_png_inflater_free(cp_codec_job *job)
{
    (void)job;
}

static bool inflate_exactly(const cp_codec_job *job, const uint8_t *in, size_t in_bytes, void *out,
                            size_t out_bytes)
{
    (void)job, (void)in, (void)in_bytes, (void)out, (void)out_bytes;
    return false;
}

#endif

/* ---- The whole file ---- */

static size_t padded(size_t bytes)
{
    return cp_size_align(cp_size_add(bytes, CP_ROW_SLACK), 64);
}

size_t cp_png_inflate_bytes(int width, int height, int pixel_bytes, off_t file_size)
{
    size_t row_bytes = (size_t)width * (size_t)pixel_bytes;
    size_t bytes = cp_size_add(padded(cp_size_mul(row_bytes + 1, (size_t)height)), padded((size_t)file_size));
    bytes = cp_size_add(bytes, 2 * padded(row_bytes) + padded(sizeof(cp_inflated_png)));
    return CAN_INFLATE && bytes <= MOST_BYTES ? bytes : 0;
}

/* Moves the data of the first run of IDAT chunks to the start of the file's bytes. Returns its length, or 0
 * if one of the chunks is damaged or longer than `longest`. */
static size_t join_chunks(uint8_t *file, size_t size, size_t longest)
{
    enum { SIGNATURE_BYTES = 8, HEAD_BYTES = 8, CRC_BYTES = 4 };
    size_t joined = 0;
    bool in_run = false;
    for (size_t at = SIGNATURE_BYTES; at + HEAD_BYTES + CRC_BYTES <= size;) {
        const uint8_t *type = file + at + 4, *data = file + at + HEAD_BYTES;
        size_t length = cp_read_uint(file + at, 4, true);
        bool is_pixels = memcmp(type, "IDAT", 4) == 0;
        if (in_run && !is_pixels)
            break;
        if (length > size - at - HEAD_BYTES - CRC_BYTES)
            return 0;
        if (is_pixels) {
            if (length > longest || cp_crc32(0, type, 4 + length) != cp_read_uint(data + length, 4, true))
                return 0;
            memmove(file + joined, data, length);
            joined += length;
            in_run = true;
        }
        at += HEAD_BYTES + length + CRC_BYTES;
    }
    return joined;
}

/* zlib refuses a match that reaches past the window which the stream declares, and libdeflate does not. */
static bool window_is_no_limit(const uint8_t *stream, size_t inflated_bytes)
{
    size_t window = (size_t)256 << (stream[0] >> 4);
    return window >= CP_MIN(inflated_bytes, 32 * CP_KIB);
}

static bool has_known_filters(const uint8_t *filtered, size_t row_bytes, size_t total)
{
    for (size_t at = 0; at < total; at += row_bytes + 1)
        if (filtered[at] > CP_PNG_PAETH)
            return false;
    return true;
}

static cp_inflated_png *inflate_file(cp_codec_job *job, size_t file_size, int channels, int channel_bytes)
{
    size_t row_bytes = (size_t)job->width * (size_t)(channels * channel_bytes);
    size_t total = (row_bytes + 1) * (size_t)job->height;
    uint8_t *stream = cp_codec_alloc(job, padded(file_size));
    uint8_t *filtered = cp_codec_alloc(job, padded(total));
    if (cp_read_bytes(job->descriptor, stream, file_size, 0) != (ssize_t)file_size)
        return NULL;
    /* libpng refuses a chunk of several megabytes that is much longer than the pixels. */
    size_t length = join_chunks(stream, file_size, CP_MAX(total, 4 * CP_MIB));
    if (!length || !window_is_no_limit(stream, total) ||
        !inflate_exactly(job, stream, length, filtered, total) ||
        !has_known_filters(filtered, row_bytes, total))
        return NULL;
    cp_inflated_png *png = cp_codec_alloc(job, sizeof *png);
    *png = (cp_inflated_png){
        .filtered = filtered, .row_bytes = row_bytes, .channels = channels, .channel_bytes = channel_bytes};
    for (int i = 0; i < 2; i++)
        png->rows[i] = memset(cp_codec_alloc(job, padded(row_bytes)), 0, row_bytes);
    return png;
}

cp_inflated_png *cp_png_inflate(cp_codec_job *job, int channels, int channel_bytes)
{
    struct stat file;
    if (fstat(job->descriptor, &file) != 0)
        return NULL;
    /* The file may have grown since its memory was planned. */
    size_t bytes = cp_png_inflate_bytes(job->width, job->height, channels * channel_bytes, file.st_size);
    if (!bytes || cp_libpng_bytes(job->width) + bytes > job->info->codec_bytes)
        return NULL;
    size_t used_before = job->arena_used;
    cp_inflated_png *png = inflate_file(job, (size_t)file.st_size, channels, channel_bytes);
    job->arena_touched = CP_MAX(job->arena_touched, job->arena_used);
    if (!png)
        job->arena_used = used_before;
    return png;
}

/* ---- Rows ---- */

/* As libpng is told to: the high byte of each sample, grey in all three channels, and no alpha. */
static void to_rgb(const cp_inflated_png *png, const uint8_t *from, size_t count, uint8_t *to)
{
    size_t step = (size_t)png->channels * (size_t)png->channel_bytes;
    size_t channel_step = png->channels < 3 ? 0 : (size_t)png->channel_bytes;
    if (channel_step == 1) {
        for (size_t i = 0; i < count; i++) /* the next pixel overwrites the fourth byte */
            memcpy(to + 3 * i, from + step * i, 4);
        return;
    }
    for (size_t i = 0; i < count; i++, from += step, to += 3) {
        to[0] = from[0];
        to[1] = from[channel_step];
        to[2] = from[2 * channel_step];
    }
}

/* A filter looks only up and to the left, so the columns past the window are left alone. */
const uint8_t *cp_inflated_png_row(cp_inflated_png *png, const cp_codec_job *job, int y, uint8_t *buffer)
{
    int pixel_bytes = png->channels * png->channel_bytes;
    for (; png->next_row <= y; png->next_row++) {
        const uint8_t *filtered = png->filtered + (size_t)png->next_row * (png->row_bytes + 1);
        int own = png->next_row % 2;
        job->kernels->unfilter_png((cp_png_filter)filtered[0], filtered + 1, png->rows[!own], png->rows[own],
                                   job->window.x2 * pixel_bytes, pixel_bytes);
    }
    const uint8_t *first = png->rows[y % 2] + (size_t)job->window.x1 * (size_t)pixel_bytes;
    size_t count = (size_t)cp_rect_width(job->window);
    if (job->native || job->indices || (png->channels == 3 && png->channel_bytes == 1))
        memcpy(buffer, first, count * (size_t)pixel_bytes);
    else
        to_rgb(png, first, count, buffer);
    return buffer;
}
