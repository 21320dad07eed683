/* An image file: its header and EXIF block, and then its pixels in the memory that those promise. */
#include "support.h"

#include "image/decoder.h"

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
    REQUIRE(CP_MIN(info.width, info.height) >= 1 && CP_MAX(info.width, info.height) <= CP_MAX_SIDE);
    if ((int64_t)info.width * info.height > MOST_PIXELS_DECODED)
        return 0;
    decode((cp_decode_request){path, &info, 1, .native = true});
    int reduction = info.format == CP_FORMAT_JPEG ? 1 << size % 3 : 1;
    cp_rect whole = cp_reduced_rect(&info, reduction);
    decode((cp_decode_request){path, &info, reduction,
                               .window = {whole.x2 / 2, whole.y2 / 3, whole.x2, whole.y2}});
    return 0;
}
