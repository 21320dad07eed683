#include "offline/copy_image.h"

#include <string.h>

#include "base/files.h"
#include "base/numbers.h"

/* With a NULL `to` it skips them. */
static void pass_bytes(FILE *from, FILE *to, size_t count)
{
    char chunk[8192];
    for (size_t got; (got = fread(chunk, 1, CP_MIN(count, sizeof chunk), from)) > 0; count -= got)
        if (to)
            fwrite(chunk, 1, got, to);
}

/* Up to the pixels. APP1 segments hold EXIF, and XMP, which repeats the orientation. */
static void copy_jpeg_segments(FILE *from, FILE *to)
{
    enum { APP1 = 0xe1, START_OF_SCAN = 0xda };
    pass_bytes(from, to, 2);
    int marker = 0;
    for (int byte; marker != START_OF_SCAN && (byte = getc(from)) != EOF;) {
        if (byte != 0xff) /* decoders pass over stray bytes between segments */
            continue;
        while ((marker = getc(from)) == 0xff) {
        }
        bool has_length = marker >= 0xc0 && (marker < 0xd0 || marker > 0xd9);
        uint8_t head[4] = {0xff, (uint8_t)marker};
        if (!has_length || fread(head + 2, 1, 2, from) != 2)
            continue;
        size_t length = (size_t)head[2] << 8 | head[3];
        if (marker != APP1)
            fwrite(head, 1, sizeof head, to);
        pass_bytes(from, marker == APP1 ? NULL : to, CP_MAX(length, 2) - 2);
    }
}

static void copy_png_chunks(FILE *from, FILE *to)
{
    enum { SIGNATURE_BYTES = 8, CRC_BYTES = 4 };
    pass_bytes(from, to, SIGNATURE_BYTES);
    uint8_t head[8] = {0}; /* a chunk's length and type */
    while (memcmp(head + 4, "IEND", 4) != 0 && fread(head, 1, sizeof head, from) == sizeof head) {
        size_t length = (size_t)head[0] << 24 | (size_t)head[1] << 16 | (size_t)head[2] << 8 | head[3];
        bool is_exif = memcmp(head + 4, "eXIf", 4) == 0;
        if (!is_exif)
            fwrite(head, 1, sizeof head, to);
        pass_bytes(from, is_exif ? NULL : to, cp_size_add(length, CRC_BYTES));
    }
}

/* The pixels are not encoded again. */
static cp_status copy_without_exif(const char *from, cp_image_format format, const char *to, cp_error *error)
{
    FILE *input = fopen(from, "rbe");
    if (!input)
        return cp_fail_errno(error, from, "open it");
    cp_output output;
    cp_status status = cp_output_open(&output, to, error);
    if (status == CP_OK) {
        if (format == CP_FORMAT_PNG)
            copy_png_chunks(input, output.file);
        else
            copy_jpeg_segments(input, output.file);
        if (!cp_copy_stream(input, output.file))
            status = cp_fail_errno(error, from, "read it");
    }
    fclose(input);
    return cp_output_finish(&output, status, error);
}

cp_status cp_copy_image(const cp_dataset *dataset, const cp_image *image, const char *to, cp_error *error)
{
    const char *from = cp_dataset_text(dataset, image->path);
    if (!image->orientation_forgotten)
        return cp_copy_file(from, to, error);
    return copy_without_exif(from, image->info.format, to, error);
}
