#include "image/encode.h"

#include "base/files.h"
#include "image/encoder.h"

static bool encode(FILE *file, cp_image_format format, const cp_picture *picture, int quality)
{
    cp_encoding_options options = {.format = format,
                                   .width = picture->width,
                                   .height = picture->height,
                                   .channels = picture->channels,
                                   .channel_bytes = picture->channel_bytes,
                                   .quality = quality};
    cp_encoder *encoder = cp_encoder_begin(file, &options);
    for (int y = 0; encoder && y < picture->height; y++)
        cp_encoder_add_row(encoder, cp_picture_at(picture, 0, y));
    return cp_encoder_end(encoder);
}

static cp_status write_file(const char *path, cp_image_format format, const cp_picture *picture, int quality,
                            cp_error *error)
{
    cp_output output;
    CP_TRY(cp_output_open(&output, path, error));
    bool encoded = encode(output.file, format, picture, quality);
    return cp_output_finish(&output, encoded ? CP_OK : cp_fail_errno(error, path, "write it"), error);
}

cp_status cp_write_png(const char *path, const cp_picture *picture, cp_error *error)
{
    return write_file(path, CP_FORMAT_PNG, picture, 0, error);
}

cp_status cp_write_jpeg(const char *path, const cp_picture *picture, int quality, cp_error *error)
{
    return write_file(path, CP_FORMAT_JPEG, picture, quality, error);
}

bool cp_encode_jpeg(FILE *file, const cp_picture *picture, int quality)
{
    return encode(file, CP_FORMAT_JPEG, picture, quality);
}
