#include "image/codec.h"

#include <png.h>
#include <string.h>

#include "image/picture.h"

struct cp_png_codec {
    cp_codec_job *job;
    png_structp png;
    size_t input_used, input_length;
    int next_row;
    size_t row_bytes;
    uint8_t *whole; /* an interlaced image has no finished row until its last pass */
};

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
    cp_png_codec *codec = png_get_io_ptr(png);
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
    if (!native && !job->narrow_bits)
        png_set_strip_16(png);
    if (!native)
        png_set_gray_to_rgb(png);
}

static size_t decoded_pixel_bytes(const cp_codec_job *job)
{
    return (size_t)job->pixel_bytes * (job->narrow_bits ? 2 : 1);
}

cp_png_codec *cp_png_start(cp_codec_job *job)
{
    cp_png_codec *codec = cp_codec_alloc(job, sizeof *codec);
    png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, job, on_error, on_warning, job,
                                               arena_alloc, arena_keep);
    png_infop info = png_create_info_struct(png);
    if (!info)
        cp_codec_fail(job, "libpng cannot start");
    *codec = (cp_png_codec){.job = job, .png = png};
    png_set_read_fn(png, codec, read_input);
    /* Text and colour profiles would take memory that the header does not show. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
#ifdef PNG_IGNORE_ADLER32
    png_set_option(png, PNG_IGNORE_ADLER32, PNG_OPTION_ON); /* each chunk's CRC is still checked */
#endif
    png_read_info(png, info);
    cp_codec_check_size(job, png_get_image_width(png, info), png_get_image_height(png, info));
    if (job->indices)
        png_set_packing(png);
    else
        choose_output(png, info, job);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    codec->row_bytes = png_get_rowbytes(png, info);
    if (codec->row_bytes != (size_t)job->width * decoded_pixel_bytes(job))
        cp_codec_fail(job, "its colour type has changed since it was first read");
    if (passes > 1) {
        codec->whole = cp_codec_alloc(job, codec->row_bytes * (size_t)job->height + CP_ROW_SLACK);
        for (int pass = 0; pass < passes; pass++)
            for (size_t y = 0; y < (size_t)job->height; y++)
                png_read_row(png, codec->whole + y * codec->row_bytes, NULL);
    }
    return codec;
}

static const uint8_t *decoded_row(cp_png_codec *codec, int y, uint8_t *buffer)
{
    size_t left = (size_t)codec->job->window.x1 * decoded_pixel_bytes(codec->job);
    if (codec->whole)
        return codec->whole + (size_t)y * codec->row_bytes + left;
    for (; codec->next_row <= y; codec->next_row++)
        png_read_row(codec->png, buffer, NULL);
    return buffer + left;
}

const uint8_t *cp_png_row(cp_png_codec *codec, int y, uint8_t *buffer)
{
    const cp_codec_job *job = codec->job;
    const uint8_t *row = decoded_row(codec, y, buffer);
    if (!job->narrow_bits)
        return row;
    for (size_t i = 0; i < 3 * (size_t)cp_rect_width(job->window); i++)
        buffer[i] = (uint8_t)CP_MIN((row[2 * i] << 8 | row[2 * i + 1]) >> (job->narrow_bits - 8), 255);
    return buffer;
}
