/* Reads a JSON file of any size through a window that need hold only one record. */
#ifndef CP_BASE_JSON_STREAM_H
#define CP_BASE_JSON_STREAM_H

#include "base/json_cursor.h"
#include "base/text.h"

typedef struct {
    const char *path;
    int descriptor;
    cp_encoding encoding;
    cp_buffer window; /* always UTF-8 */
    cp_buffer raw;    /* UTF-16 on its way there */
    size_t consumed;  /* within the window */
    size_t mark;      /* a place in the window, which lies at `mark_offset` in the file */
    uint64_t mark_offset;
    uint64_t file_size;        /* 0 for a pipe */
    cp_text_position position; /* of the window */
    bool ended;
} cp_json_stream;

/* Reads the next piece. If the window ends within it, it is called again on a longer one, so it must have
 * no effect that a second call does not overwrite. */
typedef void (*cp_json_step)(cp_json *json, void *context);

/* Close the stream whether or not this succeeds. */
cp_status cp_json_stream_open(cp_json_stream *stream, const char *path, cp_error *error);
void cp_json_stream_close(cp_json_stream *stream);

/* Pointers into the text last until the next call. */
cp_status cp_json_stream_step(cp_json_stream *stream, cp_json_step step, void *context, cp_error *error);
cp_status cp_json_stream_peek(cp_json_stream *stream, char *next, cp_error *error);

/* Checks that nothing but white space remains. */
cp_status cp_json_stream_finish(cp_json_stream *stream, cp_error *error);

/* Where in the file a pointer into the window lies. Ask in ascending order. */
uint64_t cp_json_stream_offset(cp_json_stream *stream, const char *at);

#endif
