#include "image/codec.h"

#include <png.h>
#include <string.h>

#include "image/picture.h"
#include "image/png_inflate.h"

typedef struct {
    cp_codec_job *job;
    png_structp png;
    size_t input_used, input_length;
    int next_row;
    size_t row_bytes;
    uint8_t *whole;            /* an interlaced image has no finished row until its last pass */
    cp_inflated_png *inflated; /* if this is set, libpng has read only the header */
} png_codec;

static void on_error(png_structp png, png_const_charp message)
{
    cp_codec_fail(png_get_error_ptr(png), message);
}

static void on_warning(png_structp png, png_const_charp message)
{
    (void)png, (void)message;
}

static png_voidp arena_alloc(png_structp png, png_alloc_size_t bytes)
{
    return cp_codec_alloc(png_get_mem_ptr(png), bytes);
}

static void arena_keep(png_structp png, png_voidp block)
{
    (void)png, (void)block;
}

static void read_input(png_structp png, png_bytep to, size_t length)
{
    png_codec *codec = png_get_io_ptr(png);
    while (length) {
        if (codec->input_used == codec->input_length) {
            codec->input_length = cp_codec_read(codec->job);
            codec->input_used = 0;
            if (!codec->input_length)
                cp_codec_fail_cut_short(codec->job);
        }
        size_t part = CP_MIN(length, codec->input_length - codec->input_used);
        memcpy(to, codec->job->input + codec->input_used, part);
        codec->input_used += part;
        to += part;
        length -= part;
    }
}

/* Transparency is dropped, not blended, as OpenCV does. */
static void choose_output(png_structp png, png_infop info, const cp_codec_job *job)
{
    bool native = job->native;
    int type = png_get_color_type(png, info);
    if (type == PNG_COLOR_TYPE_PALETTE || png_get_bit_depth(png, info) < 8)
        png_set_expand(png);
    if (!native || !(type & PNG_COLOR_MASK_ALPHA))
        png_set_strip_alpha(png);
    if (!native) {
        png_set_strip_16(png);
        png_set_gray_to_rgb(png);
    }
}

void cp_png_start(cp_codec_job *job)
{
    png_codec *codec = cp_codec_alloc(job, sizeof *codec);
    png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, job, on_error, on_warning, job,
                                               arena_alloc, arena_keep);
    png_infop info = png_create_info_struct(png);
    if (!info)
        cp_codec_fail(job, "libpng cannot start");
    *codec = (png_codec){.job = job, .png = png};
    png_set_read_fn(png, codec, read_input);
    /* Text and colour profiles would take memory that the header does not show. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
#ifdef PNG_IGNORE_ADLER32
    png_set_option(png, PNG_IGNORE_ADLER32, PNG_OPTION_ON); /* each chunk's CRC is still checked */
#endif
    png_read_info(png, info);
    cp_codec_check_size(job, png_get_image_width(png, info), png_get_image_height(png, info));
    bool has_plain_samples =
        png_get_bit_depth(png, info) >= 8 && png_get_color_type(png, info) != PNG_COLOR_TYPE_PALETTE;
    int channels = png_get_channels(png, info), channel_bytes = png_get_bit_depth(png, info) / 8;
    if (job->indices)
        png_set_packing(png);
    else
        choose_output(png, info, job);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    codec->row_bytes = png_get_rowbytes(png, info);
    if (codec->row_bytes != (size_t)job->width * (size_t)job->pixel_bytes)
        cp_codec_fail(job, "its colour type has changed since it was first read");
    if (passes > 1) {
        codec->whole = cp_codec_alloc(job, codec->row_bytes * (size_t)job->height + CP_ROW_SLACK);
        for (int pass = 0; pass < passes; pass++)
            for (size_t y = 0; y < (size_t)job->height; y++)
                png_read_row(png, codec->whole + y * codec->row_bytes, NULL);
    } else if (has_plain_samples) {
        codec->inflated = cp_png_inflate(job, channels, channel_bytes);
    }
    job->state = codec;
}

const uint8_t *cp_png_row(cp_codec_job *job, int y, uint8_t *buffer)
{
    png_codec *codec = job->state;
    if (codec->inflated)
        return cp_inflated_png_row(codec->inflated, job, y, buffer);
    size_t left = (size_t)job->window.x1 * (size_t)job->pixel_bytes;
    if (codec->whole)
        return codec->whole + (size_t)y * codec->row_bytes + left;
    for (; codec->next_row <= y; codec->next_row++)
        png_read_row(codec->png, buffer, NULL);
    return buffer + left;
}
