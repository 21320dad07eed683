#include "coco/scan.h"

#include "base/json_stream.h"

static const char *const section_names[] = {"images", "annotations", "categories"};

typedef struct {
    const cp_scan *scan;
    cp_json_stream stream;
    cp_record record;
    bool seen[CP_COUNT(section_names)];

    /* What the last step was given, and what it found. */
    size_t index;
    bool more;
    cp_span key, value;
    int section; /* -1 for any other member, whose value has then been passed */
} scanner;

static void item_step(cp_json *json, void *context)
{
    scanner *s = context;
    s->more = cp_json_item(json, s->index);
    if (s->more)
        cp_record_read(json, &s->record);
}

static void member_step(cp_json *json, void *context)
{
    scanner *s = context;
    s->section = -1;
    s->more = cp_json_member(json, s->index, &s->key);
    if (!s->more)
        return;
    for (size_t i = 0; i < CP_COUNT(section_names); i++)
        if (cp_span_is(s->key, section_names[i]))
            s->section = (int)i;
    if (s->section < 0 || cp_json_peek(json) == 'n')
        s->value = cp_json_skip(json);
    else
        s->value = (cp_span){"", 0};
}

static cp_status scan_list(scanner *s, cp_section section, cp_error *error)
{
    for (size_t i = 0;; i++) {
        s->index = i;
        CP_TRY(cp_json_stream_step(&s->stream, item_step, s, error));
        if (!s->more)
            return CP_OK;
        if (cp_record_out_of_memory(&s->record))
            return cp_fail_memory(error, s->stream.path);
        if (i >= INT32_MAX)
            return cp_fail(error, CP_ERROR_DATA, "%s: more than 2^31 %s; split the file", s->stream.path,
                           section_names[section]);
        uint64_t offset = cp_json_stream_offset(&s->stream, s->record.text.start);
        CP_TRY(s->scan->record(s->scan->context, section, &s->record, offset, error));
        if (i % 1024 == 0)
            CP_TRY(cp_progress_report(s->scan->progress, "reading", offset, s->stream.file_size, error));
    }
}

static cp_status scan_dataset(scanner *s, cp_error *error)
{
    for (size_t i = 0;; i++) {
        s->index = i;
        CP_TRY(cp_json_stream_step(&s->stream, member_step, s, error));
        if (!s->more)
            break;
        if (s->section < 0 && s->scan->other)
            s->scan->other(s->scan->context, s->key, s->value);
        if (s->section < 0 || s->value.length)
            continue;
        if (s->seen[s->section])
            return cp_fail(error, CP_ERROR_DATA, "%s: \"%s\" appears twice; join the two lists",
                           s->stream.path, section_names[s->section]);
        s->seen[s->section] = true;
        CP_TRY(scan_list(s, (cp_section)s->section, error));
    }
    if (!s->seen[CP_IMAGES])
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: no \"images\" list, so this is not a COCO dataset; export it as COCO JSON",
                       s->stream.path);
    return CP_OK;
}

static cp_status scan_stream(scanner *s, cp_error *error)
{
    char first;
    CP_TRY(cp_json_stream_peek(&s->stream, &first, error));
    if (first == '[' && !s->scan->results)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: a list, which looks like a results file; a dataset is an object with \"images\" "
                       "and \"annotations\"",
                       s->stream.path);
    if (first == '{' && s->scan->results)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: an object, which looks like a dataset; results are a list of detections",
                       s->stream.path);
    CP_TRY(s->scan->results ? scan_list(s, CP_ANNOTATIONS, error) : scan_dataset(s, error));
    CP_TRY(cp_json_stream_finish(&s->stream, error));
    return cp_progress_report(s->scan->progress, "reading", s->stream.file_size, s->stream.file_size, error);
}

cp_status cp_scan_file(const char *path, const cp_scan *scan, cp_error *error)
{
    scanner s = {.scan = scan};
    cp_status status = cp_json_stream_open(&s.stream, path, error);
    if (status == CP_OK)
        status = scan_stream(&s, error);
    cp_json_stream_close(&s.stream);
    cp_record_free(&s.record);
    return status;
}
