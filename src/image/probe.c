#include "image/probe.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/numbers.h"
#include "image/decoder.h"

typedef struct {
    int descriptor;
    off_t size;
    const char *path;
    cp_error *error;
    bool lacks_end_mark;
} image_file;

static bool read_at(const image_file *file, off_t offset, uint8_t *bytes, size_t length)
{
    return cp_read_bytes(file->descriptor, bytes, length, offset) == (ssize_t)length;
}

static uint32_t read_uint(const uint8_t *bytes, int length, bool big_endian)
{
    uint32_t value = 0;
    for (int i = 0; i < length; i++)
        value = value << 8 | bytes[big_endian ? i : length - 1 - i];
    return value;
}

static cp_status refuse(const image_file *file, const char *reason)
{
    return cp_fail(file->error, CP_ERROR_DATA, "%s: %s", file->path, reason);
}

static cp_status refuse_format(const image_file *file, const char *format)
{
    return cp_fail(file->error, CP_ERROR_DATA,
                   "%s: its format is %s, and only 8-bit JPEG and PNG are read; convert it, as with `mogrify "
                   "-format png`",
                   file->path, format);
}

/* The offset of the last `mark` from `from` on, or -1. */
static off_t find_last(const image_file *file, off_t from, const char *mark)
{
    uint8_t chunk[8192];
    off_t length = (off_t)strlen(mark);
    for (off_t end = file->size; end - from >= length;) {
        off_t start = CP_MAX(from, end - (off_t)sizeof chunk);
        size_t size = (size_t)(end - start);
        if (!read_at(file, start, chunk, size))
            return -1;
        const uint8_t *last = NULL;
        for (const uint8_t *at = chunk; (at = memmem(at, (size_t)(chunk + size - at), mark, (size_t)length));)
            last = at++;
        if (last)
            return start + (last - chunk);
        end = start + length - 1;
    }
    return -1;
}

/* `start` to `end` is an EXIF block, with or without JPEG's "Exif" before it. 0 if it does not say. */
static uint8_t exif_orientation(const image_file *file, off_t start, off_t end)
{
    enum { ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, LONG_TYPE = 4 };
    uint8_t bytes[ENTRY_BYTES];
    if (read_at(file, start, bytes, 6) && memcmp(bytes, "Exif\0\0", 6) == 0)
        start += 6;
    if (!read_at(file, start, bytes, 8) || (memcmp(bytes, "MM", 2) != 0 && memcmp(bytes, "II", 2) != 0))
        return 0;
    bool big_endian = bytes[0] == 'M';
    off_t at = start + read_uint(bytes + 4, 4, big_endian);
    if (!read_at(file, at, bytes, 2))
        return 0;
    at += 2;
    for (uint32_t left = read_uint(bytes, 2, big_endian); left && at + ENTRY_BYTES <= end; left--) {
        if (!read_at(file, at, bytes, ENTRY_BYTES))
            return 0;
        bool is_long = read_uint(bytes + 2, 2, big_endian) == LONG_TYPE;
        uint32_t value = read_uint(bytes + 8, is_long ? 4 : 2, big_endian);
        if (read_uint(bytes, 2, big_endian) == ORIENTATION_TAG)
            return value <= 8 ? (uint8_t)value : 0;
        at += ENTRY_BYTES;
    }
    return 0;
}

typedef struct {
    int components;
    bool progressive;
    size_t coefficient_bytes;
} jpeg_frame;

static cp_status read_frame(const image_file *file, int marker, off_t at, cp_image_info *info,
                            jpeg_frame *frame)
{
    uint8_t bytes[6 + 3 * 4];
    if (!read_at(file, at, bytes, sizeof bytes))
        return refuse(file, "the JPEG ends part-way");
    frame->components = bytes[5];
    if (bytes[0] != 8 || (marker & 7) > 2 || (bytes[5] != 1 && bytes[5] != 3 && bytes[5] != 4))
        return refuse_format(file, (marker & 3) == 3 ? "lossless JPEG"
                                   : bytes[0] == 12  ? "12-bit JPEG"
                                                     : "hierarchical or otherwise unusual JPEG");
    frame->progressive = (marker & 3) == 2;
    info->height = (int)read_uint(bytes + 1, 2, true);
    info->width = (int)read_uint(bytes + 3, 2, true);
    size_t blocks = 0, widest = 1, tallest = 1;
    for (int i = 0; i < frame->components; i++) {
        size_t across = bytes[7 + 3 * i] >> 4, down = bytes[7 + 3 * i] & 15;
        blocks += across * down;
        widest = CP_MAX(widest, across);
        tallest = CP_MAX(tallest, down);
    }
    size_t units = ((size_t)info->width / (8 * widest) + 1) * ((size_t)info->height / (8 * tallest) + 1);
    frame->coefficient_bytes = units * blocks * 128 + (size_t)info->height * 16;
    return CP_OK;
}

static cp_status probe_jpeg(image_file *file, cp_image_info *info)
{
    enum { APP1 = 0xe1, START_OF_SCAN = 0xda };
    jpeg_frame frame = {0};
    uint8_t bytes[5];
    for (off_t at = 2; read_at(file, at, bytes, sizeof bytes);) {
        int marker = bytes[1];
        if (bytes[0] != 0xff || marker == 0xff || marker < 0xc0 || (marker >= 0xd0 && marker <= 0xd9)) {
            at++; /* filler, or a marker without a segment */
            continue;
        }
        off_t end = at + 2 + read_uint(bytes + 2, 2, true);
        if (marker == APP1 && !info->orientation)
            info->orientation = exif_orientation(file, at + 4, end);
        if (marker <= 0xcf && marker != 0xc4 && marker != 0xc8 && marker != 0xcc)
            CP_TRY(read_frame(file, marker, at + 4, info, &frame));
        if (marker == START_OF_SCAN && frame.components) {
            file->lacks_end_mark = find_last(file, end, "\xff\xd9") < 0; /* cameras may put more after it */
            /* Tables and a few rows of blocks; with several scans, every coefficient too. */
            info->codec_bytes = 128 * CP_KIB + (size_t)frame.components * ((size_t)info->width + 256) * 64;
            if (frame.progressive || bytes[4] < frame.components)
                info->codec_bytes += frame.coefficient_bytes;
            return CP_OK;
        }
        at = end;
    }
    return refuse(file, "the JPEG ends part-way");
}

/* eXIf stands before the pixels or, as ImageMagick writes it, after them. Passing over the pixels chunk by
 * chunk would read the whole file, so only its end is searched. */
static uint8_t png_orientation(const image_file *file)
{
    enum { SIGNATURE_BYTES = 8, CRC_BYTES = 4, TAIL_BYTES = 96 * 1024 };
    uint8_t head[8]; /* of a chunk: its length and its type */
    off_t at = SIGNATURE_BYTES;
    for (;; at += (off_t)sizeof head + read_uint(head, 4, true) + CRC_BYTES) {
        if (!read_at(file, at, head, sizeof head) || !head[4])
            return 0;
        if (memcmp(head + 4, "eXIf", 4) == 0 || memcmp(head + 4, "IDAT", 4) == 0)
            break;
    }
    if (memcmp(head + 4, "IDAT", 4) == 0) {
        off_t after_chunk = at + (off_t)sizeof head + read_uint(head, 4, true);
        at = find_last(file, CP_MAX(after_chunk, file->size - TAIL_BYTES), "eXIf") - 4;
        if (at < 0 || !read_at(file, at, head, sizeof head))
            return 0;
    }
    off_t start = at + (off_t)sizeof head;
    return exif_orientation(file, start, start + read_uint(head, 4, true));
}

static cp_status probe_png(image_file *file, cp_image_info *info)
{
    static const uint8_t channels_of_type[] = {1, 0, 3, 3, 2, 0, 4};
    uint8_t bytes[29];
    if (!read_at(file, 0, bytes, sizeof bytes))
        return refuse(file, "the PNG ends part-way");
    if (memcmp(bytes + 12, "IHDR", 4) != 0 || bytes[25] >= sizeof channels_of_type ||
        !channels_of_type[bytes[25]])
        return refuse(file, "the PNG's header is damaged");
    file->lacks_end_mark = find_last(file, sizeof bytes, "IEND") < 0;
    info->format = CP_FORMAT_PNG;
    info->orientation = png_orientation(file);
    info->width = (int)CP_MIN(read_uint(bytes + 16, 4, true), INT32_MAX);
    info->height = (int)CP_MIN(read_uint(bytes + 20, 4, true), INT32_MAX);
    info->channels = channels_of_type[bytes[25]];
    info->channel_bytes = bytes[24] == 16 ? 2 : 1;
    info->indexed = bytes[25] == 0 || bytes[25] == 3;
    size_t row_bytes = ((size_t)info->width + 64) * 8;
    info->codec_bytes = 128 * CP_KIB + 3 * row_bytes;
    bool interlaced = bytes[28];
    if (interlaced)
        info->codec_bytes = cp_size_add(info->codec_bytes, cp_size_mul(row_bytes, (size_t)info->height));
    return CP_OK;
}

enum { START_BYTES = 132 };

/* NULL if it is none that we know. */
static const char *other_format(const uint8_t start[START_BYTES])
{
    static const struct {
        const char *name, *mark;
        int offset, first; /* a mark further in could be chance, so the first byte counts too */
    } formats[] = {
        {"TIFF", "II*", 0, 'I'},        {"TIFF", "II+", 0, 'I'},      {"TIFF", "MM", 0, 'M'},
        {"WebP", "WEBP", 8, 'R'},       {"BMP", "BM", 0, 'B'},        {"GIF", "GIF8", 0, 'G'},
        {"HEIF or AVIF", "ftyp", 4, 0}, {"JPEG 2000", "jP", 4, 0},    {"JPEG 2000", "\x4f\xff\x51", 1, 0xff},
        {"JPEG XL", "JXL ", 4, 0},      {"JPEG XL", "\x0a", 1, 0xff}, {"DICOM", "DICM", 128, 0},
        {"PGM", "P5", 0, 'P'},          {"PPM", "P6", 0, 'P'},        {"Photoshop", "8BPS", 0, '8'},
        {"OpenEXR", "v/1\1", 0, 'v'}};
    for (size_t i = 0; i < CP_COUNT(formats); i++)
        if (start[0] == formats[i].first &&
            memcmp(start + formats[i].offset, formats[i].mark, strlen(formats[i].mark)) == 0)
            return formats[i].name;
    return NULL;
}

static cp_status refuse_content(const image_file *file, const uint8_t start[START_BYTES])
{
    static const char lfs[] = "version https://git-lfs";
    if (other_format(start))
        return refuse_format(file, other_format(start));
    if (memcmp(start, lfs, sizeof lfs - 1) == 0)
        return refuse(file, "a Git LFS pointer, whose image `git lfs pull` fetches");
    return refuse(file, file->size ? "neither a JPEG nor a PNG" : "the file is empty");
}

static bool starts_like_jpeg(const uint8_t *start)
{
    return memcmp(start, "\xff\xd8", 2) == 0;
}

static bool starts_like_png(const uint8_t *start)
{
    return memcmp(start, "\x89PNG\r\n\x1a\n", 8) == 0;
}

static bool read_start(const char *path, uint8_t start[START_BYTES])
{
    int descriptor = cp_is_file(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return false;
    bool read = cp_read_bytes(descriptor, start, START_BYTES, 0) > 0;
    close(descriptor);
    return read;
}

bool cp_starts_like_an_image(const char *path)
{
    uint8_t start[START_BYTES] = {0};
    return read_start(path, start) &&
           (starts_like_jpeg(start) || starts_like_png(start) || other_format(start));
}

bool cp_is_jpeg_or_png(const char *path)
{
    uint8_t start[START_BYTES] = {0};
    return read_start(path, start) &&
           ((starts_like_jpeg(start) && start[2] == 0xff) || starts_like_png(start));
}

/* A download that was cut may be filled up with zeros, which would decode as pixels of a JPEG. One zero may
 * be data: that which follows every 0xff. */
static off_t size_without_zero_fill(const image_file *file)
{
    uint8_t chunk[8192];
    for (off_t end = file->size; end > 0;) {
        off_t start = CP_MAX(0, end - (off_t)sizeof chunk);
        if (!read_at(file, start, chunk, (size_t)(end - start)))
            break;
        for (; end > start; end--)
            if (chunk[end - start - 1])
                return end + 1;
    }
    return file->size;
}

/* Without an end mark, only decoding can tell a whole image from one that was cut short. */
static cp_status require_all_pixels(const image_file *file, const cp_image_info *info)
{
    bool is_png = info->format == CP_FORMAT_PNG;
    cp_image_info stored = *info;
    stored.orientation = 1;
    cp_decoder *decoder = cp_decoder_create(cp_decoder_bytes(&stored));
    if (!decoder)
        return cp_fail_memory(file->error, file->path);
    cp_decode_request request = {.path = file->path,
                                 .info = &stored,
                                 .reduction = is_png ? 1 : 4,
                                 .byte_limit = is_png ? 0 : (uint64_t)size_without_zero_fill(file)};
    cp_status status = cp_decode(decoder, &request, NULL, NULL);
    cp_decoder_free(decoder);
    if (status != CP_OK)
        return refuse(file, is_png ? "the PNG ends part-way" : "the JPEG ends part-way");
    return CP_OK;
}

static cp_status probe_file(image_file *file, cp_image_info *info)
{
    uint8_t start[START_BYTES] = {0};
    if (cp_read_bytes(file->descriptor, start, sizeof start, 0) < 0)
        return cp_fail_errno(file->error, file->path, "read it");
    if (starts_like_jpeg(start))
        CP_TRY(probe_jpeg(file, info));
    else if (starts_like_png(start))
        CP_TRY(probe_png(file, info));
    else
        return refuse_content(file, start);
    if (CP_MIN(info->width, info->height) < 1 || CP_MAX(info->width, info->height) > CP_MAX_SIDE ||
        (int64_t)info->width * info->height > CP_MAX_PIXELS)
        return cp_fail(file->error, CP_ERROR_DATA,
                       "%s: %dx%d is outside the limits of %d a side and 2^30 pixels", file->path,
                       info->width, info->height, CP_MAX_SIDE);
    return file->lacks_end_mark ? require_all_pixels(file, info) : CP_OK;
}

static void swap_sides_if_turned(cp_image_info *info)
{
    if (cp_image_is_turned(info)) {
        int width = info->width;
        info->width = info->height;
        info->height = width;
    }
}

cp_status cp_image_probe(const char *path, cp_image_info *info, cp_error *error)
{
    *info = (cp_image_info){.channels = 3, .channel_bytes = 1};
    /* Without O_NONBLOCK, a file name that is a pipe would hang. */
    image_file file = {
        .descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), .path = path, .error = error};
    if (file.descriptor < 0)
        return cp_fail_errno(error, path, "open it");
    file.size = lseek(file.descriptor, 0, SEEK_END);
    cp_status status = probe_file(&file, info);
    close(file.descriptor);
    info->orientation = CP_MAX(info->orientation, 1);
    swap_sides_if_turned(info);
    return status;
}

void cp_image_forget_orientation(cp_image_info *info)
{
    swap_sides_if_turned(info);
    info->orientation = 1;
}
