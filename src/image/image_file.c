#include "image/image_file.h"

#include <string.h>

#include "base/files.h"
#include "base/numbers.h"

bool cp_image_file_read(const cp_image_file *file, off_t offset, uint8_t *bytes, size_t length)
{
    return cp_read_bytes(file->descriptor, bytes, length, offset) == (ssize_t)length;
}

uint32_t cp_read_uint(const uint8_t *bytes, int length, bool big_endian)
{
    uint32_t value = 0;
    for (int i = 0; i < length; i++)
        value = value << 8 | bytes[big_endian ? i : length - 1 - i];
    return value;
}

cp_status cp_refuse_image(const cp_image_file *file, const char *reason)
{
    return cp_fail(file->error, CP_ERROR_DATA, "%s: %s", file->path, reason);
}

cp_status cp_refuse_image_format(const cp_image_file *file, const char *format)
{
    return cp_fail(file->error, CP_ERROR_DATA,
                   "%s: its format is %s, which is not read; convert it, as with `mogrify -format png`",
                   file->path, format);
}

off_t cp_image_file_find_last(const cp_image_file *file, off_t from, const char *mark)
{
    uint8_t chunk[8192];
    off_t length = (off_t)strlen(mark);
    for (off_t end = file->size; end - from >= length;) {
        off_t start = CP_MAX(from, end - (off_t)sizeof chunk);
        size_t size = (size_t)(end - start);
        if (!cp_image_file_read(file, start, chunk, size))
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

uint8_t cp_exif_orientation(const cp_image_file *file, off_t start, off_t end)
{
    enum { ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112, LONG_TYPE = 4 };
    uint8_t bytes[ENTRY_BYTES];
    if (cp_image_file_read(file, start, bytes, 6) && memcmp(bytes, "Exif\0\0", 6) == 0)
        start += 6;
    if (!cp_image_file_read(file, start, bytes, 8) ||
        (memcmp(bytes, "MM", 2) != 0 && memcmp(bytes, "II", 2) != 0))
        return 0;
    bool big_endian = bytes[0] == 'M';
    off_t at = start + cp_read_uint(bytes + 4, 4, big_endian);
    if (!cp_image_file_read(file, at, bytes, 2))
        return 0;
    at += 2;
    for (uint32_t left = cp_read_uint(bytes, 2, big_endian); left && at + ENTRY_BYTES <= end; left--) {
        if (!cp_image_file_read(file, at, bytes, ENTRY_BYTES))
            return 0;
        bool is_long = cp_read_uint(bytes + 2, 2, big_endian) == LONG_TYPE;
        uint32_t value = cp_read_uint(bytes + 8, is_long ? 4 : 2, big_endian);
        if (cp_read_uint(bytes, 2, big_endian) == ORIENTATION_TAG)
            return value <= 8 ? (uint8_t)value : 0;
        at += ENTRY_BYTES;
    }
    return 0;
}
