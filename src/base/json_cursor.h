/* Walks JSON text without building a tree. The first fault sticks and makes every later call do nothing,
 * so loops end by themselves and the caller checks once. Python's NaN and Infinity count as numbers. */
#ifndef CP_BASE_JSON_CURSOR_H
#define CP_BASE_JSON_CURSOR_H

#include <string.h>

#include "base/buffer.h"

enum { CP_JSON_MAX_DEPTH = 200 };

typedef struct {
    const char *at;       /* in text that a NUL ends */
    const char *fault_at; /* NULL while all is well */
    const char *expected; /* what should have stood there */
} cp_json;

/* A piece of the text, as written. */
typedef struct {
    const char *start;
    size_t length;
} cp_span;

static inline bool cp_span_is(cp_span span, const char *text)
{
    return span.length == strlen(text) && memcmp(span.start, text, span.length) == 0;
}

/* The next character that is not white space. */
static inline char cp_json_peek(cp_json *json)
{
    while (*json->at == ' ' || *json->at == '\n' || *json->at == '\r' || *json->at == '\t')
        json->at++;
    return *json->at;
}

static inline bool cp_json_at_number(cp_json *json)
{
    char c = cp_json_peek(json);
    return (c >= '0' && c <= '9') || c == '-' || c == 'I' || (c == 'N' && json->at[1] == 'a');
}

/* for (size_t i = 0; cp_json_item(json, i); i++) { read one value } */
bool cp_json_item(cp_json *json, size_t index);

/* The same for an object. `key` is without its quotes. */
bool cp_json_member(cp_json *json, size_t index, cp_span *key);

double cp_json_number(cp_json *json);

/* Appends the string, unescaped. */
void cp_json_string(cp_json *json, cp_buffer *out);

/* Checks and skips any value, and returns its text. */
cp_span cp_json_skip(cp_json *json);

/* Faults unless the text ends here, at `end`. */
void cp_json_finish(cp_json *json, const char *end);

/* Both count from 1, and columns count characters. */
typedef struct {
    size_t line, column;
} cp_text_position;

void cp_text_advance(cp_text_position *position, const char *from, const char *to);

/* Skips a UTF-8 byte order mark, and refuses what is plainly not UTF-8. */
cp_status cp_json_begin(cp_json *json, const char *text, size_t length, const char *name, cp_error *error);

/* Fails with a message for the fault. `text` to `end` is what the cursor walked, and starts at `position`. */
cp_status cp_json_explain(const cp_json *json, const char *text, const char *end, cp_text_position position,
                          const char *name, cp_error *error);

#endif
