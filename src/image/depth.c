#include "image/depth.h"

#include "image/decoder.h"

cp_status cp_find_significant_bits(const char *path, cp_image_info *info, cp_error *error)
{
    cp_decoder *decoder = cp_decoder_create(cp_decoder_bytes(info));
    if (!decoder)
        return cp_fail_memory(error, path);
    cp_decoder_begin(decoder, &(cp_decode_request){path, info, .reduction = 1, .native = true});
    size_t colors = info->channels < 3 ? 1 : 3; /* alpha says nothing */
    unsigned used = 0;
    const uint8_t *pixel;
    for (int y = 0; y < info->height && used >> 14 == 0 && (pixel = cp_decoder_row(decoder, y)); y++)
        for (int x = 0; x < info->width; x++, pixel += 2 * (size_t)info->channels)
            for (size_t c = 0; c < colors; c++)
                used |= (unsigned)(pixel[2 * c] << 8 | pixel[2 * c + 1]);
    cp_status status = cp_decoder_end(decoder, error);
    cp_decoder_free(decoder);
    for (info->significant_bits = used ? 8 : 16; used >> info->significant_bits;)
        info->significant_bits += 2;
    return status;
}
