#include "base/text.h"

#include <string.h>

#include "base/files.h"
#include "base/numbers.h"

cp_encoding cp_sniff_encoding(const char *start, size_t length)
{
    if (length < 2 || (length >= 4 && !start[2] && !start[3])) /* the second is UTF-32 */
        return CP_UTF8;
    if (memcmp(start, "\xff\xfe", 2) == 0 || (start[0] && !start[1]))
        return CP_UTF16_LE;
    return memcmp(start, "\xfe\xff", 2) == 0 || (!start[0] && start[1]) ? CP_UTF16_BE : CP_UTF8;
}

char *cp_put_utf8(char *out, long code)
{
    int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(extra ? 0xff80 >> extra | code >> 6 * extra : code);
    while (extra--)
        *out++ = (char)(0x80 | (code >> 6 * extra & 0x3f));
    return out;
}

static long unit_at(const char *bytes, cp_encoding encoding)
{
    return (unsigned char)bytes[encoding == CP_UTF16_LE] << 8 | (unsigned char)bytes[encoding != CP_UTF16_LE];
}

bool cp_utf16_ends_mid_pair(const char *bytes, size_t length, cp_encoding encoding)
{
    return length >= 2 && unit_at(bytes + length - 2, encoding) >> 10 == 0x36;
}

void cp_add_utf16(cp_buffer *out, const char *bytes, size_t length, cp_encoding encoding)
{
    char *to = cp_buffer_reserve(out, cp_size_mul(length / 2, 3));
    if (!to)
        return;
    for (size_t i = 0; i + 2 <= length; i += 2) {
        long code = unit_at(bytes + i, encoding);
        if (code >> 10 == 0x36 && i + 4 <= length && unit_at(bytes + i + 2, encoding) >> 10 == 0x37) {
            i += 2;
            code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(bytes + i, encoding) & 0x3ff));
        }
        to = cp_put_utf8(to, code);
    }
    cp_buffer_cut(out, (size_t)(to - out->data));
}

size_t cp_utf16_bytes(const char *from, const char *to)
{
    size_t units = 0;
    for (; from < to; from++)
        units += (size_t)((*from & 0xc0) != 0x80) + ((unsigned char)*from >= 0xf0);
    return 2 * units;
}

/* The length of the longest start that is UTF-8. */
static size_t utf8_span(const char *text)
{
    const unsigned char *c = (const unsigned char *)text;
    for (size_t length; (length = *c >= 0x80 ? cp_utf8_length(c) : *c != 0);)
        c += length;
    return (size_t)((const char *)c - text);
}

bool cp_is_utf8(const char *text)
{
    return !text[utf8_span(text)];
}

long cp_windows_character(unsigned char byte)
{
    static const uint16_t from_0x80[32] = {0x20ac, 0x81,   0x201a, 0x192,  0x201e, 0x2026, 0x2020, 0x2021,
                                           0x2c6,  0x2030, 0x160,  0x2039, 0x152,  0x8d,   0x17d,  0x8f,
                                           0x90,   0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
                                           0x2dc,  0x2122, 0x161,  0x203a, 0x153,  0x9d,   0x17e,  0x178};
    return byte >= 0x80 && byte < 0xa0 ? from_0x80[byte - 0x80] : byte;
}

void cp_add_as_utf8(cp_buffer *out, const char *text)
{
    for (;; text++) {
        size_t length = utf8_span(text);
        cp_buffer_add(out, text, length);
        text += length;
        if (!*text)
            return;
        char bytes[4];
        cp_buffer_add(out, bytes,
                      (size_t)(cp_put_utf8(bytes, cp_windows_character((unsigned char)*text)) - bytes));
    }
}

cp_status cp_read_text(const char *path, size_t limit, cp_buffer *text, cp_error *error)
{
    cp_buffer raw = {0};
    cp_status status = cp_read_file(path, limit, &raw, error);
    const char *bytes = cp_buffer_string(&raw);
    cp_encoding encoding = cp_sniff_encoding(bytes, raw.length);
    if (encoding != CP_UTF8)
        cp_add_utf16(text, bytes, raw.length, encoding);
    else if (strlen(bytes) == raw.length)
        cp_add_as_utf8(text, bytes);
    else /* not text at all, which the caller will say */
        cp_buffer_add(text, bytes, raw.length);
    cp_buffer_free(&raw);
    return status == CP_OK && text->failed ? cp_fail_memory(error, path) : status;
}
