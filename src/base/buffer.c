#include "base/buffer.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

char *cp_buffer_reserve(cp_buffer *buffer, size_t bytes)
{
    if (!buffer->failed && !CP_GROW(buffer->data, buffer->capacity, cp_size_add(buffer->length + 1, bytes)))
        buffer->failed = true;
    return buffer->failed ? NULL : buffer->data + buffer->length;
}

void cp_buffer_cut(cp_buffer *buffer, size_t length)
{
    if (!buffer->data)
        return;
    buffer->length = length;
    buffer->data[length] = 0;
}

void cp_buffer_add(cp_buffer *buffer, const void *bytes, size_t length)
{
    char *end = cp_buffer_reserve(buffer, length);
    if (!end)
        return;
    if (length)
        memcpy(end, bytes, length);
    cp_buffer_cut(buffer, buffer->length + length);
}

void cp_buffer_text(cp_buffer *buffer, const char *text)
{
    cp_buffer_add(buffer, text, strlen(text));
}

/* A host program may have set a locale with a decimal comma, which must not reach our files. */
static int format_in_c_locale(char *text, size_t size, const char *format, va_list arguments)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* a constant, which cannot fail */
    locale_t before = uselocale(plain);
    int length = vsnprintf(text, size, format, arguments);
    uselocale(before);
    freelocale(plain);
    return length;
}

void cp_buffer_printf(cp_buffer *buffer, const char *format, ...)
{
    for (size_t room = 64;;) {
        char *end = cp_buffer_reserve(buffer, room);
        if (!end)
            return;
        va_list arguments;
        va_start(arguments, format);
        size_t length = (size_t)format_in_c_locale(end, room + 1, format, arguments);
        va_end(arguments);
        if (length <= room) {
            buffer->length += length;
            return;
        }
        *end = 0;
        room = length;
    }
}

const char *cp_buffer_string(const cp_buffer *buffer)
{
    return buffer->length ? buffer->data : "";
}

void cp_buffer_free(cp_buffer *buffer)
{
    free(buffer->data);
    *buffer = (cp_buffer){0};
}
