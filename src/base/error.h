#ifndef CP_BASE_ERROR_H
#define CP_BASE_ERROR_H

#include "cocoprep.h"

#define CP_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define CP_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define CP_TRY(call)               \
    do {                           \
        cp_status tried_ = (call); \
        if (tried_ != CP_OK)       \
            return tried_;         \
    } while (0)

void cp_error_set(cp_error *error, cp_status status, const char *format, ...) CP_PRINTF(3);

/* Fills `error` and yields `status`. A macro, so that compilers and analysers see which it yields. */
#define cp_fail(error, status, ...) (cp_error_set(error, status, __VA_ARGS__), (cp_status)(status))
#define cp_fail_memory(error, what) cp_fail(error, CP_ERROR_MEMORY, "out of memory for %s", what)

/* "PATH: cannot ACTION: <errno's text>" */
void cp_error_set_errno(cp_error *error, const char *path, const char *action);
#define cp_fail_errno(error, path, action) (cp_error_set_errno(error, path, action), CP_ERROR_IO)

/* Puts "CONTEXT: " before the message that `error` holds. */
void cp_error_prefix(cp_error *error, const char *format, ...) CP_PRINTF(2);

void cp_warn(cp_warn_fn warn, void *user, const char *format, ...) CP_PRINTF(3);

/* The length of the UTF-8 sequence that starts with this non-ASCII byte, or 0 if it is not one. */
size_t cp_utf8_length(const unsigned char *c);

/* Replaces control characters and broken UTF-8, so that names from a file cannot steer a terminal. */
void cp_make_printable(char *text);

/* Copies a caller's option struct, which may be NULL or from an older header, over zeros. */
cp_status cp_copy_options(void *options, size_t size, const void *given, cp_error *error);

#endif
