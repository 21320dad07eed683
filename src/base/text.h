/* The encodings that text files come in, and turning them into UTF-8. */
#ifndef CP_BASE_TEXT_H
#define CP_BASE_TEXT_H

#include "base/buffer.h"

typedef enum { CP_UTF8, CP_UTF16_LE, CP_UTF16_BE } cp_encoding;

/* From a file's first four bytes: its byte order mark, or the zeros beside ASCII. */
cp_encoding cp_sniff_encoding(const char *start, size_t length);

/* Writes up to four bytes, and returns their end. */
char *cp_put_utf8(char *out, long code);

/* Moves the text of `raw` to the end of `out`, as UTF-8. An unfinished last character stays in `raw`. */
cp_status cp_add_utf16(cp_buffer *out, cp_buffer *raw, cp_encoding encoding, const char *path,
                       cp_error *error);

/* The length of this UTF-8 text in UTF-16. */
size_t cp_utf16_bytes(const char *from, const char *to);

bool cp_is_utf8(const char *text);

/* The character of a byte in Windows-1252, which holds all of Latin-1's letters; -1 if iconv fails. */
long cp_windows_character(unsigned char byte);

/* Appends the text, with the bytes that are not UTF-8 taken as Windows-1252. */
void cp_add_as_utf8(cp_buffer *out, const char *text);

/* Reads a whole file in any of these encodings. */
cp_status cp_read_text(const char *path, size_t limit, cp_buffer *text, cp_error *error);

#endif
