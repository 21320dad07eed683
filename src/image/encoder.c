#include "image/encoder.h"

#include <errno.h>
#include <png.h>
#include <setjmp.h>
#include <stdlib.h>

#include "base/memory.h"

#include <jpeglib.h>

struct cp_encoder {
    struct jpeg_compress_struct jpeg; /* first, so that the error handler finds the rest */
    struct jpeg_error_mgr jpeg_errors;
    png_structp png;
    png_infop png_info;

    FILE *file;
    cp_encoding_options options;
    int rows_done;
    jmp_buf escape;
    int failure; /* an errno */
};

cp_image_format cp_written_format(const cp_image_info *source)
{
    return source->format == CP_FORMAT_JPEG ? CP_FORMAT_JPEG : CP_FORMAT_PNG;
}

bool cp_can_write_native(const cp_image_info *source)
{
    /* A PNG's second of two channels is alpha. */
    bool channels_fit = source->channels <= 4 && source->channels - source->has_alpha != 2;
    return channels_fit && source->sample_type == CP_SAMPLE_UNSIGNED && source->channel_bytes <= 2;
}

/* A PNG's fixed part is zlib's tables, and it keeps a few rows of up to 8 bytes a pixel. A JPEG keeps up to
 * 16 rows of each channel. */
size_t cp_encoder_bytes(cp_image_format format, int width)
{
    return (format == CP_FORMAT_PNG ? 320 : 64) * CP_KIB + 64 * (size_t)width;
}

static void png_failed(png_structp png, png_const_charp message)
{
    (void)message;
    longjmp(((cp_encoder *)png_get_error_ptr(png))->escape, 1);
}

static void start_png(cp_encoder *encoder)
{
    static const int color_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                      PNG_COLOR_TYPE_RGB_ALPHA};
    const cp_encoding_options *options = &encoder->options;
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, encoder, png_failed, NULL);
    encoder->png = png;
    encoder->png_info = png_create_info_struct(png);
    if (!encoder->png_info)
        longjmp(encoder->escape, 1);
    png_init_io(png, encoder->file);
    png_set_IHDR(png, encoder->png_info, (png_uint_32)options->width, (png_uint_32)options->height,
                 8 * options->channel_bytes, color_types[options->channels - 1], PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    /* Several times faster than the defaults, for slightly larger files. */
    png_set_compression_level(png, 2);
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_SUB);
    png_write_info(png, encoder->png_info);
}

static void add_png_row(cp_encoder *encoder, const uint8_t *row)
{
    if (!encoder->rows_done)
        start_png(encoder);
    png_write_row(encoder->png, row);
    if (encoder->rows_done + 1 == encoder->options.height)
        png_write_end(encoder->png, encoder->png_info);
}

static void jpeg_failed(j_common_ptr jpeg)
{
    longjmp(((cp_encoder *)jpeg)->escape, 1);
}

static void start_jpeg(cp_encoder *encoder)
{
    j_compress_ptr jpeg = &encoder->jpeg;
    jpeg->err = jpeg_std_error(&encoder->jpeg_errors);
    encoder->jpeg_errors.error_exit = jpeg_failed;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, encoder->file);
    jpeg->image_width = (JDIMENSION)encoder->options.width;
    jpeg->image_height = (JDIMENSION)encoder->options.height;
    jpeg->input_components = 3;
    jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, encoder->options.quality, TRUE);
    if (encoder->options.quality >= 95)
        jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(jpeg, TRUE);
}

static void add_jpeg_row(cp_encoder *encoder, const uint8_t *row)
{
    if (!encoder->rows_done)
        start_jpeg(encoder);
    jpeg_write_scanlines(&encoder->jpeg, &(JSAMPROW){(JSAMPROW)row}, 1);
    if (encoder->rows_done + 1 == encoder->options.height)
        jpeg_finish_compress(&encoder->jpeg);
}

cp_encoder *cp_encoder_begin(FILE *file, const cp_encoding_options *options)
{
    cp_encoder *encoder = cp_alloc(1, sizeof *encoder);
    if (encoder) {
        encoder->file = file;
        encoder->options = *options;
    }
    return encoder;
}

void cp_encoder_add_row(cp_encoder *encoder, const uint8_t *row)
{
    if (encoder->failure)
        return;
    if (setjmp(encoder->escape)) {
        encoder->failure = errno ? errno : EIO;
        return;
    }
    if (encoder->options.format == CP_FORMAT_PNG)
        add_png_row(encoder, row);
    else
        add_jpeg_row(encoder, row);
    encoder->rows_done++;
}

bool cp_encoder_end(cp_encoder *encoder)
{
    if (!encoder) {
        errno = ENOMEM;
        return false;
    }
    bool complete = encoder->rows_done == encoder->options.height;
    int failure = encoder->failure ? encoder->failure : ECANCELED;
    png_destroy_write_struct(&encoder->png, &encoder->png_info);
    jpeg_destroy_compress(&encoder->jpeg);
    free(encoder);
    if (!complete)
        errno = failure;
    return complete;
}
