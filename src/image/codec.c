#include "image/codec.h"

#include <errno.h>
#include <string.h>

#include "base/files.h"

static bool is_jpeg(const uint8_t *start)
{
    return memcmp(start, "\xff\xd8", 2) == 0;
}

static bool is_png(const uint8_t *start)
{
    return memcmp(start, "\x89PNG\r\n\x1a\n", 8) == 0;
}

/* In either byte order; "+" is BigTIFF. */
static bool is_tiff(const uint8_t *start)
{
    return memcmp(start, "II*\0", 4) == 0 || memcmp(start, "II+\0", 4) == 0 ||
           memcmp(start, "MM\0*", 4) == 0 || memcmp(start, "MM\0+", 4) == 0;
}

static bool is_webp(const uint8_t *start)
{
    return memcmp(start, "RIFF", 4) == 0 && memcmp(start + 8, "WEBP", 4) == 0;
}

/* A text may begin with "BM" too, so the high bytes of the header's length count as well. */
static bool is_bmp(const uint8_t *start)
{
    return memcmp(start, "BM", 2) == 0 && memcmp(start + 15, "\0\0\0", 3) == 0;
}

#if defined(CP_HAVE_WEBP) || defined(CP_HAVE_STB)
/* For a codec whose `state` is the whole image in 8-bit RGB. */
static const uint8_t *row_of_whole_image(cp_codec_job *job, int y, uint8_t *buffer)
{
    size_t first = (size_t)y * (size_t)job->width + (size_t)job->window.x1;
    /* A copy, since a library's block has no slack after its last row. */
    return memcpy(buffer, (const uint8_t *)job->state + 3 * first, 3 * (size_t)cp_rect_width(job->window));
}
#endif

const cp_codec cp_codecs[CP_FORMAT_COUNT] = {
    [CP_FORMAT_JPEG] = {.name = "JPEG",
                        .endings = {".jpg", ".jpeg"},
                        .recognizes = is_jpeg,
                        .probe = cp_jpeg_probe,
                        .start = cp_jpeg_start,
                        .row = cp_jpeg_row,
                        .sequential = true},
    [CP_FORMAT_PNG] = {.name = "PNG",
                       .endings = {".png"},
                       .recognizes = is_png,
                       .probe = cp_png_probe,
                       .start = cp_png_start,
                       .row = cp_png_row,
                       .sequential = true,
                       .converts_to_rgb = true},
    [CP_FORMAT_TIFF] = {.name = "TIFF",
                        .endings = {".tif", ".tiff"},
                        .library = "libtiff 4.5 or later",
                        .recognizes = is_tiff,
#ifdef CP_HAVE_TIFF
                        .probe = cp_tiff_probe,
                        .start = cp_tiff_start,
                        .row = cp_tiff_row,
                        .finish = cp_tiff_finish,
#endif
                        .picks_channels = true},
    [CP_FORMAT_WEBP] = {.name = "WebP",
                        .endings = {".webp"},
                        .library = "libwebp",
#ifdef CP_HAVE_WEBP
                        .probe = cp_webp_probe,
                        .start = cp_webp_start,
                        .row = row_of_whole_image,
#endif
                        .recognizes = is_webp},
    [CP_FORMAT_BMP] = {.name = "BMP",
                       .endings = {".bmp"},
                       .library = "stb_image",
#ifdef CP_HAVE_STB
                       .probe = cp_bmp_probe,
                       .start = cp_bmp_start,
                       .row = row_of_whole_image,
                       .finish = cp_bmp_finish,
#endif
                       .recognizes = is_bmp},
};

void cp_codec_fail(cp_codec_job *job, const char *reason)
{
    snprintf(job->failure, sizeof job->failure, "%s", reason);
    longjmp(job->escape, 1);
}

void *cp_codec_alloc(cp_codec_job *job, size_t bytes)
{
    bytes = cp_size_align(bytes, 64);
    if (bytes > job->arena_size - job->arena_used)
        cp_codec_fail(job, "it needs more memory than its header showed");
    job->arena_used += bytes;
    return job->arena + job->arena_used - bytes;
}

void cp_codec_fail_cut_short(cp_codec_job *job)
{
    cp_codec_fail(job, "the file ends part-way");
}

size_t cp_codec_read(cp_codec_job *job)
{
    ssize_t got = cp_read_bytes(job->descriptor, job->input, CP_MIN(job->bytes_left, CP_INPUT_BYTES), -1);
    if (got < 0)
        cp_codec_fail(job, strerror(errno));
    job->bytes_left -= (uint64_t)got;
    return (size_t)got;
}

void cp_codec_check_size(cp_codec_job *job, uint32_t width, uint32_t height)
{
    if (width != (uint32_t)job->width || height != (uint32_t)job->height)
        cp_codec_fail(job, "its size has changed since it was first read");
}
