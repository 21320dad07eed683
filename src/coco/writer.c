#include "coco/writer.h"

#include <fcntl.h>
#include <unistd.h>

cp_status cp_record_source_open(cp_record_source *source, const cp_dataset *dataset, cp_error *error)
{
    const char *path = dataset->path.text;
    *source = (cp_record_source){.dataset = dataset, .descriptor = -1};
    if (dataset->is_folder)
        return CP_OK;
    if (!cp_is_file(path))
        return cp_fail(error, CP_ERROR_IO, "%s: it must be read twice, so save it to a file first", path);
    source->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    return source->descriptor < 0 ? cp_fail_errno(error, path, "open it") : CP_OK;
}

void cp_record_source_close(cp_record_source *source)
{
    if (source->dataset && source->descriptor >= 0)
        close(source->descriptor);
    cp_buffer_free(&source->text);
}

static bool is_listed(cp_span key, const char *const *names)
{
    while (*names && !cp_span_is(key, *names))
        names++;
    return *names != NULL;
}

cp_status cp_copy_members(cp_record_source *source, cp_file_span record, const char *const *except,
                          cp_buffer *out, cp_error *error)
{
    const char *path = source->dataset->path.text;
    cp_buffer_cut(&source->text, 0);
    if (!record.length)
        return CP_OK;
    char *text = cp_buffer_reserve(&source->text, record.length);
    if (!text)
        return cp_fail_memory(error, path);
    ssize_t got = cp_read_bytes(source->descriptor, text, record.length, (off_t)record.offset);
    if (got < 0)
        return cp_fail_errno(error, path, "read it");
    cp_buffer_cut(&source->text, (size_t)got);
    cp_json json = {.at = text};
    cp_span key;
    for (size_t i = 0; cp_json_member(&json, i, &key); i++) {
        cp_span value = cp_json_skip(&json);
        if (value.length && !is_listed(key, except))
            cp_put_copy(out, key, value);
    }
    if (json.fault_at)
        return cp_fail(error, CP_ERROR_DATA, "%s: the file changed while it was being read; run again", path);
    return out->failed ? cp_fail_memory(error, path) : CP_OK;
}

cp_span cp_source_member(const cp_record_source *source, const char *name)
{
    cp_json json = {.at = cp_buffer_string(&source->text)};
    cp_span key;
    for (size_t i = 0; cp_json_member(&json, i, &key); i++) {
        cp_span value = cp_json_skip(&json);
        if (cp_span_is(key, name))
            return value;
    }
    return (cp_span){"", 0};
}

void cp_put_id(cp_buffer *out, const char *key, const cp_dataset *dataset, size_t id, bool quoted)
{
    const char *text = cp_dataset_text(dataset, id);
    if (quoted)
        cp_put_string(out, key, text);
    else
        cp_put_raw(out, key, *text ? text : "null");
}

void cp_put_box(cp_buffer *out, const char *key, cp_box box)
{
    cp_put_open(out, key, '[');
    cp_put_fixed(out, NULL, box.x1);
    cp_put_fixed(out, NULL, box.y1);
    cp_put_fixed(out, NULL, box.x2 - box.x1);
    cp_put_fixed(out, NULL, box.y2 - box.y1);
    cp_put_close(out, ']');
}

cp_status cp_put_dataset_header(cp_record_source *source, cp_buffer *header, cp_error *error)
{
    const cp_dataset *dataset = source->dataset;
    cp_buffer_text(header, cp_buffer_string(&dataset->other_members));
    if (!dataset->has_info) /* pycocotools' loadRes needs it */
        cp_put_raw(header, "info", "{}");
    cp_put_open(header, "categories", '[');
    for (size_t label = 0; label < dataset->category_count; label++) {
        const cp_category *category = &dataset->categories[label];
        cp_put_open(header, NULL, '{');
        cp_put_id(header, "id", dataset, category->id, category->id_quoted);
        cp_put_string(header, "name", cp_dataset_class_name(dataset, label));
        CP_TRY(cp_copy_members(source, category->record, (const char *const[]){"id", "name", NULL}, header,
                               error));
        cp_put_close(header, '}');
    }
    cp_put_close(header, ']');
    return CP_OK;
}

cp_status cp_coco_writer_open(cp_coco_writer *writer, const char *path, const cp_buffer *header,
                              cp_error *error)
{
    *writer = (cp_coco_writer){0};
    if (header->failed)
        return cp_fail_memory(error, path);
    /* Beside the output, since the usual place for temporary files may be small or in memory. */
    cp_path spill = cp_path_join(cp_path_folder(path).text, ".annotations.partial");
    writer->annotations = fopen(spill.text, "w+be");
    if (!writer->annotations)
        return cp_fail_errno(error, path, "write it");
    unlink(spill.text);
    cp_status status = cp_output_open(&writer->output, path, error);
    if (status != CP_OK)
        return cp_coco_writer_finish(writer, status, error);
    writer->output.durable = true;
    fprintf(writer->output.file, "{\"cocoprep\":{\"format_version\":%d},%s,\n\"images\":[",
            CP_DATASET_FORMAT_VERSION, cp_buffer_string(header));
    return CP_OK;
}

void cp_coco_write_image(cp_coco_writer *writer, const cp_buffer *members)
{
    fprintf(writer->output.file, "%s\n{%s}", writer->image_count++ ? "," : "", cp_buffer_string(members));
}

void cp_coco_write_annotation(cp_coco_writer *writer, const cp_buffer *members)
{
    fprintf(writer->annotations, "%s\n{%s}", writer->annotation_count++ ? "," : "",
            cp_buffer_string(members));
}

cp_status cp_coco_writer_finish(cp_coco_writer *writer, cp_status status, cp_error *error)
{
    FILE *file = writer->output.file, *annotations = writer->annotations;
    if (status == CP_OK) {
        fputs("],\n\"annotations\":[", file);
        if (ferror(annotations) || fseek(annotations, 0, SEEK_SET) != 0 || !cp_copy_stream(annotations, file))
            status = cp_fail_errno(error, writer->output.path.text, "write it");
        fputs("]}\n", file);
    }
    if (annotations)
        fclose(annotations);
    writer->annotations = NULL;
    return cp_output_finish(&writer->output, status, error);
}
