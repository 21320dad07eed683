/* Growing bytes, always followed by a NUL. A failed allocation sticks, so check once at the end. */
#ifndef CP_BASE_BUFFER_H
#define CP_BASE_BUFFER_H

#include "base/error.h"

typedef struct {
    char *data;
    size_t length, capacity;
    bool failed;
} cp_buffer;

/* Room for `bytes` more, at the end; NULL on failure. Follow it with cp_buffer_cut to the new length. */
char *cp_buffer_reserve(cp_buffer *buffer, size_t bytes);
void cp_buffer_cut(cp_buffer *buffer, size_t length);

void cp_buffer_add(cp_buffer *buffer, const void *bytes, size_t length);
void cp_buffer_text(cp_buffer *buffer, const char *text);

/* Numbers have a decimal point in any locale. */
void cp_buffer_printf(cp_buffer *buffer, const char *format, ...) CP_PRINTF(2);

/* Never NULL. */
const char *cp_buffer_string(const cp_buffer *buffer);
void cp_buffer_free(cp_buffer *buffer);

#endif
