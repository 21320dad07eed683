#include "image/encode.h"

#include <png.h>
#include <setjmp.h>

#include "base/files.h"

#include <jpeglib.h>

static void png_failed(png_structp png, png_const_charp message)
{
    (void)message;
    png_longjmp(png, 1);
}

static void png_write_picture(png_structp png, png_infop info, const cp_picture *picture)
{
    static const int color_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                      PNG_COLOR_TYPE_RGB_ALPHA};
    png_set_IHDR(png, info, (png_uint_32)picture->width, (png_uint_32)picture->height,
                 8 * picture->channel_bytes, color_types[picture->channels - 1], PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    /* Several times faster than the defaults, for slightly larger files. */
    png_set_compression_level(png, 2);
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_SUB);
    png_write_info(png, info);
    for (int y = 0; y < picture->height; y++)
        png_write_row(png, cp_picture_at(picture, 0, y));
    png_write_end(png, info);
}

static bool png_try(png_structp png, png_infop info, const cp_picture *picture)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_write_picture(png, info, picture);
    return true;
}

cp_status cp_write_png(const char *path, const cp_picture *picture, cp_error *error)
{
    cp_output output;
    CP_TRY(cp_output_open(&output, path, error));
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, png_failed, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, output.file);
    cp_status status = info && png_try(png, info, picture) ? CP_OK : cp_fail_errno(error, path, "write it");
    png_destroy_write_struct(&png, &info);
    return cp_output_finish(&output, status, error);
}

typedef struct {
    struct jpeg_compress_struct jpeg; /* first, so that the error handler finds the rest */
    struct jpeg_error_mgr errors;
    jmp_buf escape;
} jpeg_encoder;

static void jpeg_failed(j_common_ptr jpeg)
{
    longjmp(((jpeg_encoder *)jpeg)->escape, 1);
}

static void jpeg_write_picture(j_compress_ptr jpeg, FILE *file, const cp_picture *picture, int quality)
{
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, file);
    jpeg->image_width = (JDIMENSION)picture->width;
    jpeg->image_height = (JDIMENSION)picture->height;
    jpeg->input_components = 3;
    jpeg->in_color_space = JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, quality, TRUE);
    if (quality >= 95)
        jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1;
    jpeg_start_compress(jpeg, TRUE);
    for (int y = 0; y < picture->height; y++)
        jpeg_write_scanlines(jpeg, &(JSAMPROW){cp_picture_at(picture, 0, y)}, 1);
    jpeg_finish_compress(jpeg);
}

static bool jpeg_try(jpeg_encoder *encoder, FILE *file, const cp_picture *picture, int quality)
{
    if (setjmp(encoder->escape))
        return false;
    jpeg_write_picture(&encoder->jpeg, file, picture, quality);
    return true;
}

bool cp_encode_jpeg(FILE *file, const cp_picture *picture, int quality)
{
    jpeg_encoder encoder = {0};
    encoder.jpeg.err = jpeg_std_error(&encoder.errors);
    encoder.errors.error_exit = jpeg_failed;
    bool encoded = jpeg_try(&encoder, file, picture, quality);
    jpeg_destroy_compress(&encoder.jpeg);
    return encoded;
}

cp_status cp_write_jpeg(const char *path, const cp_picture *picture, int quality, cp_error *error)
{
    cp_output output;
    CP_TRY(cp_output_open(&output, path, error));
    cp_status status =
        cp_encode_jpeg(output.file, picture, quality) ? CP_OK : cp_fail_errno(error, path, "write it");
    return cp_output_finish(&output, status, error);
}
