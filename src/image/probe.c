#include "image/probe.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "base/numbers.h"
#include "image/codec.h"
#include "image/decoder.h"

enum { START_BYTES = 132 };

/* NULL if it is none that we know. */
static const char *other_format(const uint8_t start[START_BYTES])
{
    static const struct {
        const char *name, *mark;
        int offset, first; /* a mark further in could be chance, so the first byte counts too */
    } formats[] = {{"GIF", "GIF8", 0, 'G'},     {"HEIF or AVIF", "ftyp", 4, 0},
                   {"JPEG 2000", "jP", 4, 0},   {"JPEG 2000", "\x4f\xff\x51", 1, 0xff},
                   {"JPEG XL", "JXL ", 4, 0},   {"JPEG XL", "\x0a", 1, 0xff},
                   {"DICOM", "DICM", 128, 0},   {"PGM", "P5", 0, 'P'},
                   {"PPM", "P6", 0, 'P'},       {"Photoshop", "8BPS", 0, '8'},
                   {"OpenEXR", "v/1\1", 0, 'v'}};
    for (size_t i = 0; i < CP_COUNT(formats); i++)
        if (start[0] == formats[i].first &&
            memcmp(start + formats[i].offset, formats[i].mark, strlen(formats[i].mark)) == 0)
            return formats[i].name;
    return NULL;
}

static cp_status refuse_content(const cp_image_file *file, const uint8_t start[START_BYTES])
{
    static const char lfs[] = "version https://git-lfs";
    if (other_format(start))
        return cp_refuse_image_format(file, other_format(start));
    if (memcmp(start, lfs, sizeof lfs - 1) == 0)
        return cp_refuse_image(file, "a Git LFS pointer, whose image `git lfs pull` fetches");
    return cp_refuse_image(file, file->size ? "not a JPEG, PNG, TIFF, WebP or BMP" : "the file is empty");
}

/* CP_FORMAT_COUNT if no codec takes it. */
static cp_image_format format_of(const uint8_t start[START_BYTES])
{
    cp_image_format format = 0;
    while (format < CP_FORMAT_COUNT && !cp_codecs[format].recognizes(start))
        format++;
    return format;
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
    return read_start(path, start) && (format_of(start) < CP_FORMAT_COUNT || other_format(start));
}

bool cp_has_image_content(const char *path)
{
    uint8_t start[START_BYTES] = {0};
    if (!read_start(path, start))
        return false;
    cp_image_format format = format_of(start);
    return format == CP_FORMAT_JPEG ? start[2] == 0xff : format < CP_FORMAT_COUNT;
}

/* A download that was cut may be filled up with zeros, which would decode as pixels of a JPEG. One zero may
 * be data: that which follows every 0xff. */
static off_t size_without_zero_fill(const cp_image_file *file)
{
    uint8_t chunk[8192];
    for (off_t end = file->size; end > 0;) {
        off_t start = CP_MAX(0, end - (off_t)sizeof chunk);
        if (!cp_image_file_read(file, start, chunk, (size_t)(end - start)))
            break;
        for (; end > start; end--)
            if (chunk[end - start - 1])
                return end + 1;
    }
    return file->size;
}

/* Only decoding can tell a whole image without an end mark from one that was cut short. */
static cp_status require_all_pixels(const cp_image_file *file, const cp_image_info *info)
{
    bool is_jpeg = info->format == CP_FORMAT_JPEG;
    cp_image_info stored = *info;
    stored.orientation = 1;
    cp_decoder *decoder = cp_decoder_create(cp_decoder_bytes(&stored));
    if (!decoder)
        return cp_fail_memory(file->error, file->path);
    cp_decode_request request = {.path = file->path,
                                 .info = &stored,
                                 .reduction = is_jpeg ? 4 : 1,
                                 .byte_limit = is_jpeg ? (uint64_t)size_without_zero_fill(file) : 0};
    cp_status status = cp_decode(decoder, &request, NULL, NULL);
    cp_decoder_free(decoder);
    if (status != CP_OK)
        return cp_fail(file->error, CP_ERROR_DATA, "%s: the %s ends part-way", file->path,
                       cp_codecs[info->format].name);
    return CP_OK;
}

static cp_status check_size(const cp_image_file *file, const cp_image_info *info)
{
    int shorter = CP_MIN(info->width, info->height), longer = CP_MAX(info->width, info->height);
    bool fits = longer <= CP_MAX_SIDE && (int64_t)info->width * info->height <= CP_MAX_PIXELS;
    if (shorter >= 1 && (info->tile_width ? longer <= CP_MAX_SLIDE_SIDE : fits))
        return CP_OK;
    return cp_fail(
        file->error, CP_ERROR_DATA,
        "%s: %dx%d is outside the limits of %d a side and 2^30 pixels, or %d a side for a tiled TIFF",
        file->path, info->width, info->height, CP_MAX_SIDE, CP_MAX_SLIDE_SIDE);
}

static cp_status probe_file(cp_image_file *file, cp_image_info *info)
{
    uint8_t start[START_BYTES] = {0};
    if (cp_read_bytes(file->descriptor, start, sizeof start, 0) < 0)
        return cp_fail_errno(file->error, file->path, "read it");
    cp_image_format format = format_of(start);
    if (format == CP_FORMAT_COUNT)
        return refuse_content(file, start);
    const cp_codec *codec = &cp_codecs[format];
    if (!codec->probe)
        return cp_fail(file->error, CP_ERROR_DATA,
                       "%s: its format is %s, and this build lacks %s; run `make deps` and build again, or "
                       "convert it",
                       file->path, codec->name, codec->library);
    info->format = (uint8_t)format;
    CP_TRY(codec->probe(file, info));
    CP_TRY(check_size(file, info));
    return file->may_be_cut ? require_all_pixels(file, info) : CP_OK;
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
    cp_image_file file = {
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
