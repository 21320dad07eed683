#include "image/codec.h"

typedef struct {
    int components;
    bool progressive;
    size_t coefficient_bytes;
    size_t least_bytes; /* of the scans, which give every block at least a bit */
} jpeg_frame;

static cp_status read_frame(const cp_image_file *file, int marker, off_t at, cp_image_info *info,
                            jpeg_frame *frame)
{
    uint8_t bytes[6 + 3 * 4];
    if (!cp_image_file_read(file, at, bytes, sizeof bytes))
        return cp_refuse_image(file, "the JPEG ends part-way");
    frame->components = bytes[5];
    if (bytes[0] != 8 || (marker & 7) > 2 || (bytes[5] != 1 && bytes[5] != 3 && bytes[5] != 4))
        return cp_refuse_image_format(file, (marker & 3) == 3 ? "lossless JPEG"
                                            : bytes[0] == 12  ? "12-bit JPEG"
                                                              : "hierarchical or otherwise unusual JPEG");
    frame->progressive = (marker & 3) == 2;
    info->height = (int)cp_read_uint(bytes + 1, 2, true);
    info->width = (int)cp_read_uint(bytes + 3, 2, true);
    size_t blocks = 0, widest = 1, tallest = 1;
    for (int i = 0; i < frame->components; i++) {
        size_t across = bytes[7 + 3 * i] >> 4, down = bytes[7 + 3 * i] & 15;
        blocks += across * down;
        widest = CP_MAX(widest, across);
        tallest = CP_MAX(tallest, down);
    }
    size_t columns = (size_t)info->width / (8 * widest), rows = (size_t)info->height / (8 * tallest);
    frame->coefficient_bytes = (columns + 1) * (rows + 1) * blocks * 128 + (size_t)info->height * 16;
    frame->least_bytes = columns * rows * blocks / 8;
    return CP_OK;
}

cp_status cp_jpeg_probe(cp_image_file *file, cp_image_info *info)
{
    enum { APP1 = 0xe1, START_OF_SCAN = 0xda };
    jpeg_frame frame = {0};
    info->reductions = 2 | 4;
    uint8_t bytes[5];
    for (off_t at = 2; cp_image_file_read(file, at, bytes, sizeof bytes);) {
        int marker = bytes[1];
        if (bytes[0] != 0xff || marker == 0xff || marker < 0xc0 || (marker >= 0xd0 && marker <= 0xd9)) {
            at++; /* filler, or a marker without a segment */
            continue;
        }
        off_t end = at + 2 + cp_read_uint(bytes + 2, 2, true);
        if (marker == APP1 && !info->orientation)
            info->orientation = cp_exif_orientation(file, at + 4, end);
        if (marker <= 0xcf && marker != 0xc4 && marker != 0xc8 && marker != 0xcc)
            CP_TRY(read_frame(file, marker, at + 4, info, &frame));
        if (marker == START_OF_SCAN && frame.components) {
            file->may_be_cut =
                cp_image_file_find_last(file, end, "\xff\xd9") < 0; /* cameras may put more after it */
            /* Decoding would find the same, but might first take gigabytes for a tiny file. */
            if (file->may_be_cut && file->size - end < (off_t)frame.least_bytes)
                break;
            /* Tables and a few rows of blocks; with several scans, every coefficient too. */
            info->codec_bytes = 128 * CP_KIB + (size_t)frame.components * ((size_t)info->width + 256) * 64;
            if (frame.progressive || bytes[4] < frame.components)
                info->codec_bytes += frame.coefficient_bytes;
            return CP_OK;
        }
        at = end;
    }
    return cp_refuse_image(file, "the JPEG ends part-way");
}
