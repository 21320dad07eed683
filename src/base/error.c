#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const char *cp_version(void)
{
    return CP_VERSION;
}

size_t cp_utf8_length(const unsigned char *c)
{
    size_t length = *c >= 0xf0 ? 4 : *c >= 0xe0 ? 3 : 2;
    if (*c < 0xc2 || *c > 0xf4 || (*c == 0xe0 && c[1] < 0xa0) || (*c == 0xed && c[1] > 0x9f) ||
        (*c == 0xf0 && c[1] < 0x90) || (*c == 0xf4 && c[1] > 0x8f))
        return 0;
    for (size_t i = 1; i < length; i++)
        if ((c[i] & 0xc0) != 0x80)
            return 0;
    return length;
}

void cp_make_printable(char *text)
{
    for (unsigned char *c = (unsigned char *)text; *c;) {
        size_t length = *c >= 0x80 ? cp_utf8_length(c) : *c >= ' ' && *c != 0x7f;
        if (length && (*c != 0xc2 || c[1] >= 0xa0)) /* not one of the C1 controls */
            c += length;
        else
            *c++ = '?';
    }
}

static void format_message(cp_error *into, const char *format, va_list arguments)
{
    vsnprintf(into->message, sizeof into->message, format, arguments);
    cp_make_printable(into->message);
}

void cp_error_set(cp_error *error, cp_status status, const char *format, ...)
{
    if (!error)
        return;
    cp_error fresh = {.status = status}; /* the arguments may point into `error` */
    va_list arguments;
    va_start(arguments, format);
    format_message(&fresh, format, arguments);
    va_end(arguments);
    *error = fresh;
}

void cp_error_set_errno(cp_error *error, const char *path, const char *action)
{
    cp_error_set(error, CP_ERROR_IO, "%s: cannot %s: %s", path, action, strerror(errno));
}

void cp_error_prefix(cp_error *error, const char *format, ...)
{
    if (!error)
        return;
    cp_error context;
    va_list arguments;
    va_start(arguments, format);
    format_message(&context, format, arguments);
    va_end(arguments);
    cp_error_set(error, error->status, "%s: %s", context.message, error->message);
}

void cp_warn(cp_warn_fn warn, void *user, const char *format, ...)
{
    if (!warn)
        return;
    cp_error warning;
    va_list arguments;
    va_start(arguments, format);
    format_message(&warning, format, arguments);
    va_end(arguments);
    warn(user, warning.message);
}

cp_status cp_copy_options(void *options, size_t size, const void *given, cp_error *error)
{
    memset(options, 0, size);
    if (!given)
        return CP_OK;
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof(size_t))
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "struct_size is not set; start the struct from its _INIT macro, or set it to sizeof");
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return cp_fail(error, CP_ERROR_ARGUMENT,
                           "an option is set that version " CP_VERSION " does not know; update the library");
    memcpy(options, given, given_size < size ? given_size : size);
    return CP_OK;
}
