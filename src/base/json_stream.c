#include "base/json_stream.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/memory.h"

#define CHUNK (256 * CP_KIB)
#define LARGEST_RECORD (512 * CP_MIB)

static cp_status read_more(cp_json_stream *stream, cp_buffer *into, size_t wanted, cp_error *error)
{
    char *end = cp_buffer_reserve(into, wanted);
    if (!end)
        return cp_fail_memory(error, stream->path);
    ssize_t got = cp_read_bytes(stream->descriptor, end, wanted, -1);
    if (got < 0)
        return cp_fail_errno(error, stream->path, "read it");
    cp_buffer_cut(into, into->length + (size_t)got);
    stream->ended = (size_t)got < wanted;
    return CP_OK;
}

static cp_status refill(cp_json_stream *stream, cp_error *error)
{
    cp_buffer *window = &stream->window;
    size_t kept = window->length - stream->consumed;
    if (stream->consumed) {
        cp_text_advance(&stream->position, window->data, window->data + stream->consumed);
        cp_json_stream_offset(stream, window->data + stream->consumed);
        memmove(window->data, window->data + stream->consumed, kept);
        stream->consumed = stream->mark = 0;
        cp_buffer_cut(window, kept);
    }
    if (kept >= LARGEST_RECORD)
        return cp_fail(error, CP_ERROR_DATA, "%s: line %zu, column %zu: one record is over %s; remove it",
                       stream->path, stream->position.line, stream->position.column,
                       cp_format_size(LARGEST_RECORD).text);
    size_t wanted = CP_MAX(CHUNK, kept); /* doubling keeps a long record's retries linear */
    if (stream->encoding == CP_UTF8)
        return read_more(stream, window, wanted, error);
    CP_TRY(read_more(stream, &stream->raw, wanted / 2 * 2, error));
    return cp_add_utf16(window, &stream->raw, stream->encoding, stream->path, error);
}

cp_status cp_json_stream_open(cp_json_stream *stream, const char *path, cp_error *error)
{
    *stream = (cp_json_stream){.path = path, .position = {1, 1}};
    stream->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (stream->descriptor < 0 || fstat(stream->descriptor, &status) != 0)
        return cp_fail_errno(error, path, "open it");
    stream->file_size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    CP_TRY(refill(stream, error));
    stream->encoding = cp_sniff_encoding(stream->window.data, stream->window.length);
    if (stream->encoding != CP_UTF8) {
        stream->raw = stream->window;
        stream->window = (cp_buffer){0};
        CP_TRY(cp_add_utf16(&stream->window, &stream->raw, stream->encoding, path, error));
    }
    cp_json json;
    CP_TRY(cp_json_begin(&json, stream->window.data, stream->window.length, path, error));
    stream->consumed = (size_t)(json.at - stream->window.data);
    return CP_OK;
}

void cp_json_stream_close(cp_json_stream *stream)
{
    if (stream->descriptor >= 0)
        close(stream->descriptor);
    cp_buffer_free(&stream->window);
    cp_buffer_free(&stream->raw);
}

cp_status cp_json_stream_step(cp_json_stream *stream, cp_json_step step, void *context, cp_error *error)
{
    enum { LONGEST_WORD = 16 }; /* a word that the window cuts faults at its start */
    for (;;) {
        const char *text = stream->window.data, *end = text + stream->window.length;
        cp_json json = {.at = text + stream->consumed};
        step(&json, context);
        const char *reached = json.fault_at ? json.fault_at : json.at;
        if (!stream->ended && end - reached < LONGEST_WORD) {
            CP_TRY(refill(stream, error));
            continue;
        }
        if (json.fault_at)
            return cp_json_explain(&json, text, end, stream->position, stream->path, error);
        stream->consumed = (size_t)(reached - text);
        return CP_OK;
    }
}

static void peek_step(cp_json *json, void *next)
{
    *(char *)next = cp_json_peek(json);
}

cp_status cp_json_stream_peek(cp_json_stream *stream, char *next, cp_error *error)
{
    return cp_json_stream_step(stream, peek_step, next, error);
}

static void finish_step(cp_json *json, void *context)
{
    const cp_buffer *window = context;
    cp_json_finish(json, window->data + window->length);
}

cp_status cp_json_stream_finish(cp_json_stream *stream, cp_error *error)
{
    return cp_json_stream_step(stream, finish_step, &stream->window, error);
}

uint64_t cp_json_stream_offset(cp_json_stream *stream, const char *at)
{
    const char *mark = stream->window.data + stream->mark;
    stream->mark_offset += stream->encoding == CP_UTF8 ? (size_t)(at - mark) : cp_utf16_bytes(mark, at);
    stream->mark = (size_t)(at - stream->window.data);
    return stream->mark_offset;
}
