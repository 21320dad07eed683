#include "model/outputs/dota_task1.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/hull.h"
#include "base/json_write.h"
#include "base/memory.h"

enum { LONGEST_CLASS_NAME = 200 };

/* Readers split a line at its spaces, and a file's name must not lead into a folder. */
static void add_as_word(cp_buffer *out, const char *text, size_t longest)
{
    for (size_t i = 0; text[i] && i < longest; i++) {
        bool is_plain = !isspace((unsigned char)text[i]) && !strchr("/\\", text[i]);
        cp_buffer_add(out, is_plain ? &text[i] : "-", 1);
    }
}

/* A class whose name comes out as an earlier one's gets its label too. */
static bool add_file_name(cp_name_table *names, const char *class_name, int label)
{
    cp_buffer name = {0};
    cp_buffer_text(&name, "Task1_");
    add_as_word(&name, class_name, LONGEST_CLASS_NAME);
    size_t stem = name.length;
    cp_buffer_text(&name, ".txt");
    while (!name.failed && cp_name_find(names, name.data) != CP_NO_NAME) {
        cp_buffer_cut(&name, stem);
        cp_buffer_printf(&name, "@%d", label);
        stem = name.length;
        cp_buffer_text(&name, ".txt");
    }
    bool added = !name.failed && cp_name_add(names, name.data) != CP_NO_NAME;
    cp_buffer_free(&name);
    return added;
}

cp_status cd_task1_open(cd_task1_files *files, const cd_metadata *metadata, cp_error *error)
{
    files->waiting = cp_alloc((size_t)metadata->class_count, sizeof *files->waiting);
    bool opened = files->waiting != NULL;
    for (int label = 0; opened && label < metadata->class_count; label++)
        opened = add_file_name(&files->names, metadata->classes[label].name, label);
    return opened ? CP_OK : cp_fail_memory(error, "the Task 1 files");
}

void cd_task1_free(cd_task1_files *files)
{
    for (size_t label = 0; label < files->names.count; label++)
        cp_buffer_free(&files->waiting[label]);
    free(files->waiting);
    cp_name_table_free(&files->names);
}

static cp_status append_lines(const char *path, const cp_buffer *lines, cp_error *error)
{
    if (lines->failed)
        return cp_fail_memory(error, path);
    FILE *file = fopen(path, "ae");
    bool written = file && fwrite(cp_buffer_string(lines), 1, lines->length, file) == lines->length;
    if (file)
        written &= fclose(file) == 0;
    return written ? CP_OK : cp_fail_errno(error, path, "write it");
}

static cp_status write_waiting(cd_task1_files *files, const char *folder, bool empty_ones_too,
                               cp_error *error)
{
    for (uint32_t label = 0; label < files->names.count; label++) {
        cp_buffer *lines = &files->waiting[label];
        if (lines->length || lines->failed || empty_ones_too)
            CP_TRY(append_lines(cp_path_join(folder, cp_name_text(&files->names, label)).text, lines, error));
        cp_buffer_free(lines);
        *lines = (cp_buffer){0};
    }
    files->waiting_bytes = 0;
    return CP_OK;
}

/* They are written as JSON's, which have a decimal point in any locale, and then lose their commas. */
static void add_numbers(cp_buffer *lines, const cd_detection *detection)
{
    cp_point corners[4];
    cp_turned_box_corners(cp_turned_box_of(detection->rbox), corners);
    size_t start = lines->length;
    cp_buffer_text(lines, ",");
    cp_put_float(lines, NULL, detection->score);
    for (size_t i = 0; i < CP_COUNT(corners); i++) {
        cp_put_fixed(lines, NULL, corners[i].x);
        cp_put_fixed(lines, NULL, corners[i].y);
    }
    for (size_t i = start; i < lines->length; i++)
        if (lines->data[i] == ',')
            lines->data[i] = ' ';
}

cp_status cd_task1_add(cd_task1_files *files, const char *folder, const char *image_name,
                       const cd_detection *detection, cp_error *error)
{
    cp_buffer *lines = &files->waiting[detection->label];
    size_t before = lines->length;
    add_as_word(lines, image_name, SIZE_MAX);
    add_numbers(lines, detection);
    cp_buffer_text(lines, "\n");
    files->waiting_bytes += lines->length - before;
    bool is_full = files->waiting_bytes > CD_TASK1_BYTES / 4; /* buffers double as they grow */
    return is_full ? write_waiting(files, folder, false, error) : CP_OK;
}

cp_status cd_task1_finish(cd_task1_files *files, const char *folder, cp_error *error)
{
    return write_waiting(files, folder, true, error);
}
