/* DOTA: for each image, lines of four corners, a class and a difficulty. */
#include <string.h>

#include "formats/pairing.h"
#include "formats/text_lines.h"

static bool is_text_file(const char *path)
{
    return cp_has_ending(path, ".txt");
}

/* MMRotate's tool for cutting scenes calls the folder of labels annfiles. */
static bool is_in_folder(cp_folder *folder)
{
    return cp_folder_has(folder, "labelTxt/", is_text_file, NULL) ||
           cp_folder_has(folder, "annfiles/", is_text_file, NULL);
}

static cp_status list(cp_import *import, cp_error *error)
{
    bool has_only_annfiles = !cp_is_folder(cp_path_join(import->source, "labelTxt").text) &&
                             cp_is_folder(cp_path_join(import->source, "annfiles").text);
    const char *labels = has_only_annfiles ? "annfiles" : "labelTxt";
    return cp_pair_folders(import, labels, (cp_pairing){.is_label = is_text_file}, error);
}

/* Such as "imagesource:GoogleEarth" and "gsd:0.27". */
static bool is_header(const char *line)
{
    return !strchr("0123456789+-.", *line) && strchr(line, ':');
}

static bool read_corners(cp_label_file *file, uint32_t number, char **line)
{
    double values[8];
    for (size_t i = 0; i < CP_COUNT(values); i++) {
        const char *field = cp_next_field(line);
        if (!field) {
            cp_label_file_skip(file, number, CP_PROBLEM_BAD_RECORD,
                               "write x1 y1 x2 y2 x3 y3 x4 y4 class difficulty", "it has only %zu fields", i);
            return false;
        }
        values[i] = cp_parse_number(field);
        if (isnan(values[i])) {
            cp_skip_for_number(file, number, field);
            return false;
        }
    }
    cp_polygons_clear(&file->polygons);
    for (size_t i = 0; i < CP_COUNT(values); i += 2)
        cp_polygons_add(&file->polygons, (cp_point){values[i], values[i + 1]});
    cp_polygons_close(&file->polygons);
    return true;
}

/* The rest of a line is a class, which may have several words, and perhaps the difficulty. */
static void read_object(cp_label_file *file, uint32_t number, char *line)
{
    if (!read_corners(file, number, &line))
        return;
    cp_buffer *name = &file->name;
    cp_buffer_cut(name, 0);
    bool difficult = false;
    for (const char *word; (word = cp_next_field(&line));) {
        if (name->length && !*line && !isnan(cp_parse_number(word)))
            difficult = cp_parse_number(word) >= 1;
        else
            cp_buffer_printf(name, "%s%s", name->length ? " " : "", word);
    }
    if (!name->length) {
        cp_label_file_skip(file, number, CP_PROBLEM_BAD_RECORD, "add it after the corners",
                           "it has no class");
        return;
    }
    cp_label_file_add(file, &(cp_label){.number = number,
                                        .class_name = name->data,
                                        .ignore = difficult,
                                        .polygons = &file->polygons});
}

static cp_status read_file(cp_label_file *file, cp_error *error)
{
    cp_lines lines;
    CP_TRY(cp_lines_read(&lines, file->path, &file->text, error));
    for (char *line; (line = cp_next_line(&lines));)
        if (!is_header(line))
            read_object(file, lines.number, line);
    return CP_OK;
}

const cp_label_format cp_dota_format = {
    .name = "dota",
    .unit = "line",
    .is_in_folder = is_in_folder,
    .list = list,
    .read = read_file,
};
