#include "base/text.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "base/files.h"
#include "base/numbers.h"

cp_encoding cp_sniff_encoding(const char *start, size_t length)
{
    if (length < 2 || (length >= 4 && !start[2] && !start[3])) /* UTF-32 is refused later */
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

cp_status cp_add_utf16(cp_buffer *out, cp_buffer *raw, cp_encoding encoding, const char *path,
                       cp_error *error)
{
    size_t room = cp_size_mul(raw->length / 2, 3);
    char *to = cp_buffer_reserve(out, room);
    if (!to)
        return cp_fail_memory(error, path);
    bool little_endian = encoding == CP_UTF16_LE;
    iconv_t converter = iconv_open("UTF-8", little_endian ? "UTF-16LE" : "UTF-16BE");
    if ((intptr_t)converter == -1)
        return cp_fail_errno(error, path, "convert it from UTF-16 with iconv");
    char *from = raw->data;
    size_t left = raw->length;
    while (iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ) {
        /* Half a surrogate pair, as a cut emoji leaves, is read as its JSON escape is. */
        to = cp_put_utf8(to, (unsigned char)from[little_endian] << 8 | (unsigned char)from[!little_endian]);
        room -= 3;
        from += 2;
        left -= 2;
    }
    iconv_close(converter);
    cp_buffer_cut(out, (size_t)(to - out->data));
    memmove(raw->data, from, left);
    cp_buffer_cut(raw, left);
    return CP_OK;
}

size_t cp_utf16_bytes(const char *from, const char *to)
{
    size_t units = 0;
    for (; from < to; from++)
        units += (size_t)((*from & 0xc0) != 0x80) + ((unsigned char)*from >= 0xf0);
    return 2 * units;
}

/* The length of the longest prefix that is UTF-8. */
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
    iconv_t converter = iconv_open("WCHAR_T", "CP1252");
    if ((intptr_t)converter == -1)
        return -1;
    wchar_t character = byte; /* the five unassigned bytes keep their values, as Windows has it */
    char *from = (char *)&byte;
    char *to = (char *)&character;
    iconv(converter, &from, &(size_t){1}, &to, &(size_t){sizeof character});
    iconv_close(converter);
    return character;
}

void cp_add_as_utf8(cp_buffer *out, const char *text)
{
    for (;; text++) {
        size_t length = utf8_span(text);
        cp_buffer_add(out, text, length);
        text += length;
        if (!*text)
            return;
        long character = cp_windows_character((unsigned char)*text);
        if (character < 0) {
            out->failed = true;
            return;
        }
        char bytes[4];
        cp_buffer_add(out, bytes, (size_t)(cp_put_utf8(bytes, character) - bytes));
    }
}

cp_status cp_read_text(const char *path, size_t limit, cp_buffer *text, cp_error *error)
{
    cp_buffer raw = {0};
    cp_status status = cp_read_file(path, limit, &raw, error);
    const char *bytes = cp_buffer_string(&raw);
    cp_encoding encoding = cp_sniff_encoding(bytes, raw.length);
    if (status == CP_OK && encoding != CP_UTF8)
        status = cp_add_utf16(text, &raw, encoding, path, error);
    else if (strlen(bytes) == raw.length)
        cp_add_as_utf8(text, bytes);
    else /* not text at all, which the caller will say */
        cp_buffer_add(text, bytes, raw.length);
    cp_buffer_free(&raw);
    return status == CP_OK && text->failed ? cp_fail_memory(error, path) : status;
}
