#ifndef CP_BASE_BASE64_H
#define CP_BASE_BASE64_H

#include <stdio.h>

#include "base/buffer.h"

void cp_write_base64(FILE *file, const unsigned char *bytes, size_t count);

/* Appends the bytes that the text stands for. False if it is not base64. */
bool cp_add_base64_bytes(cp_buffer *out, const char *text);

#endif
