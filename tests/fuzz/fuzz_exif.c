/* An image file: its header, with its EXIF block or its description, and then its pixels in the memory that
 * those promise. */
#include "support.h"

#include "image/decoder.h"
#include "image/pixel_choice.h"

enum { MOST_PIXELS_DECODED = 1 << 14 };

static void decode(cp_decode_request request)
{
    cp_error error = {0};
    cp_picture picture;
    if (succeeded(cp_decode_new(&request, &picture, &error), &error))
        free(picture.pixels);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = file_holding(data, size);
    cp_error error = {0};
    cp_image_info info;
    if (!succeeded(cp_image_probe(path, &info, &error), &error))
        return 0;
    REQUIRE(info.orientation >= 1 && info.orientation <= 8);
    REQUIRE(CP_MIN(info.width, info.height) >= 1 &&
            CP_MAX(info.width, info.height) <= (info.tile_width ? CP_MAX_SLIDE_SIDE : CP_MAX_SIDE));
    if ((int64_t)info.width * info.height > MOST_PIXELS_DECODED || cp_decoder_bytes(&info) > 64 * CP_MIB)
        return 0;
    decode((cp_decode_request){path, &info, 1, .native = true});
    if (info.indexed)
        decode((cp_decode_request){path, &info, 1, .indices = true});
    bool guessed_bits;
    const cp_pixel_choice last_two = {.channel_count = 2, .channels = {info.channels - 1, info.channels / 2}};
    if (size % 2)
        succeeded(cp_pixel_choice_apply(&last_two, path, &info, &guessed_bits, &error), &error);
    int reduction = cp_image_reduction(&info, 1.0 / (1 << size % 3));
    cp_rect whole = cp_reduced_rect(&info, reduction);
    decode((cp_decode_request){path, &info, reduction,
                               .window = {whole.x2 / 2, whole.y2 / 3, whole.x2, whole.y2}});
    return 0;
}
