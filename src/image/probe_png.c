#include "image/codec.h"

#include <string.h>

#include "image/png_inflate.h"

/* eXIf stands before the pixels or, as ImageMagick writes it, after them. Passing over the pixels chunk by
 * chunk would read the whole file, so only its end is searched. */
static uint8_t png_orientation(const cp_image_file *file)
{
    enum { SIGNATURE_BYTES = 8, CRC_BYTES = 4, TAIL_BYTES = 96 * 1024 };
    uint8_t head[8]; /* of a chunk: its length and its type */
    off_t at = SIGNATURE_BYTES;
    for (;; at += (off_t)sizeof head + cp_read_uint(head, 4, true) + CRC_BYTES) {
        if (!cp_image_file_read(file, at, head, sizeof head) || !head[4])
            return 0;
        if (memcmp(head + 4, "eXIf", 4) == 0 || memcmp(head + 4, "IDAT", 4) == 0)
            break;
    }
    if (memcmp(head + 4, "IDAT", 4) == 0) {
        off_t after_chunk = at + (off_t)sizeof head + cp_read_uint(head, 4, true);
        at = cp_image_file_find_last(file, CP_MAX(after_chunk, file->size - TAIL_BYTES), "eXIf") - 4;
        if (at < 0 || !cp_image_file_read(file, at, head, sizeof head))
            return 0;
    }
    off_t start = at + (off_t)sizeof head;
    return cp_exif_orientation(file, start, start + cp_read_uint(head, 4, true));
}

cp_status cp_png_probe(cp_image_file *file, cp_image_info *info)
{
    static const uint8_t channels_of_type[] = {1, 0, 3, 3, 2, 0, 4};
    uint8_t bytes[29];
    if (!cp_image_file_read(file, 0, bytes, sizeof bytes))
        return cp_refuse_image(file, "the PNG ends part-way");
    if (memcmp(bytes + 12, "IHDR", 4) != 0 || bytes[25] >= sizeof channels_of_type ||
        !channels_of_type[bytes[25]])
        return cp_refuse_image(file, "the PNG's header is damaged");
    file->may_be_cut = cp_image_file_find_last(file, sizeof bytes, "IEND") < 0;
    info->orientation = png_orientation(file);
    info->width = (int)CP_MIN(cp_read_uint(bytes + 16, 4, true), INT32_MAX);
    info->height = (int)CP_MIN(cp_read_uint(bytes + 20, 4, true), INT32_MAX);
    info->channels = channels_of_type[bytes[25]];
    info->has_alpha = info->channels % 2 == 0;
    info->channel_bytes = bytes[24] == 16 ? 2 : 1;
    info->indexed = bytes[25] == 0 || bytes[25] == 3;
    bool interlaced = bytes[28], has_plain_samples = bytes[24] >= 8 && bytes[25] != 3;
    size_t whole_bytes = 0;
    if (interlaced)
        whole_bytes = cp_size_mul(((size_t)info->width + 64) * 8, (size_t)info->height);
    else if (has_plain_samples)
        whole_bytes =
            cp_png_inflate_bytes(info->width, info->height, info->channels * info->channel_bytes, file->size);
    info->codec_bytes = cp_size_add(cp_libpng_bytes(info->width), whole_bytes);
    return CP_OK;
}
