/* YOLO: for each image, lines of a class number and then a box, a polygon or four corners, as fractions of
 * the image's size. */
#include <stdlib.h>

#include "base/json_write.h"
#include "base/memory.h"
#include "formats/data_yaml.h"
#include "formats/text_lines.h"
#include "formats/yolo_files.h"

typedef struct {
    cp_label_file *file;
    uint32_t number; /* of the line */
    double *values;  /* after the class */
    size_t count, capacity;
} object;

static bool read_class(object *o, const char *field, char class_name[16])
{
    const cp_import *import = o->file->import;
    if (isnan(cp_parse_number(field))) {
        cp_skip_for_number(o->file, o->number, field);
        return false;
    }
    int number = cp_parse_class_number(field);
    snprintf(class_name, 16, "%d", number);
    if (number >= 0 &&
        (!import->lists_classes || cp_name_find(&import->class_keys, class_name) != CP_NO_NAME))
        return true;
    cp_label_file_skip(o->file, o->number, CP_PROBLEM_UNKNOWN_CATEGORY,
                       "add it to the names, which count from 0", "its class, %.40s, is not listed", field);
    return false;
}

static bool read_values(object *o, char *line)
{
    o->count = 0;
    for (const char *field; (field = cp_next_field(&line));) {
        if (!CP_GROW(o->values, o->capacity, o->count + 1)) {
            o->file->polygons.failed = true;
            return false;
        }
        double value = cp_parse_number(field);
        if (isnan(value)) {
            cp_skip_for_number(o->file, o->number, field);
            return false;
        }
        o->values[o->count++] = value;
    }
    return true;
}

static bool check_count(const object *o)
{
    const cp_import *import = o->file->import;
    size_t with_keypoints = 4 + (size_t)import->keypoints * (size_t)import->keypoint_values;
    if (o->count >= 4 && (import->keypoints ? o->count == with_keypoints : o->count % 2 == 0))
        return true;
    const char *remedy = import->keypoints ? "correct it, or kpt_shape"
                         : o->count < 4    ? "write the class, then x and y of the centre, width and height"
                                           : "remove any confidence or angle, or add kpt_shape for keypoints";
    cp_label_file_skip(o->file, o->number, CP_PROBLEM_BAD_RECORD, remedy,
                       "it has %zu numbers after its class", o->count);
    return false;
}

/* Corners may lie outside the image, but not by a whole image. */
static bool check_fractions(const object *o, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fabs(o->values[i]) > 2) {
            cp_label_file_skip(o->file, o->number, CP_PROBLEM_BAD_RECORD,
                               "divide pixels by the image's width and height",
                               "%g is not a fraction of the image's size", o->values[i]);
            return false;
        }
    }
    return true;
}

static cp_point to_pixels(const object *o, size_t index)
{
    return (cp_point){o->values[index] * o->file->image.width, o->values[index + 1] * o->file->image.height};
}

static const char *keypoint_members(const object *o)
{
    enum { VISIBLE = 2 };
    size_t step = (size_t)o->file->import->keypoint_values;
    cp_buffer *out = &o->file->name;
    int64_t labelled = 0;
    cp_buffer_cut(out, 0);
    cp_put_open(out, "keypoints", '[');
    for (size_t i = 4; i < o->count; i += step) {
        cp_point point = to_pixels(o, i);
        double visibility = step == 3 ? o->values[i + 2] : point.x > 0 || point.y > 0 ? VISIBLE : 0;
        cp_put_fixed(out, NULL, point.x);
        cp_put_fixed(out, NULL, point.y);
        cp_put_fixed(out, NULL, visibility);
        labelled += visibility > 0;
    }
    cp_put_close(out, ']');
    cp_put_int(out, "num_keypoints", labelled);
    return cp_buffer_string(out);
}

static void read_object(object *o, char *line)
{
    cp_label_file *file = o->file;
    char class_name[16];
    if (!read_class(o, cp_next_field(&line), class_name) || !read_values(o, line) || !check_count(o))
        return;
    bool is_box = o->count == 4 || file->import->keypoints;
    if (!check_fractions(o, is_box ? 4 : o->count))
        return;
    cp_label label = {.number = o->number, .class_name = class_name};
    if (is_box) {
        cp_point center = to_pixels(o, 0), size = to_pixels(o, 2);
        label.box = (cp_box){center.x - size.x / 2, center.y - size.y / 2, center.x + size.x / 2,
                             center.y + size.y / 2};
        label.members = file->import->keypoints ? keypoint_members(o) : NULL;
    } else {
        cp_polygons_clear(&file->polygons);
        for (size_t i = 0; i < o->count; i += 2)
            cp_polygons_add(&file->polygons, to_pixels(o, i));
        cp_polygons_close(&file->polygons);
        label.polygons = &file->polygons;
    }
    cp_label_file_add(file, &label);
}

static cp_status read_file(cp_label_file *file, cp_error *error)
{
    CP_TRY(cp_label_file_probe(file, error));
    cp_lines lines;
    CP_TRY(cp_lines_read(&lines, file->path, &file->text, error));
    object o = {.file = file};
    for (char *line; (line = cp_next_line(&lines));) {
        o.number = lines.number;
        read_object(&o, line);
    }
    free(o.values);
    return CP_OK;
}

static bool is_file(const char *path, bool *out_of_memory) /* NOLINT(readability-non-const-parameter) */
{
    (void)out_of_memory;
    return cp_is_yaml(path);
}

const cp_label_format cp_yolo_format = {
    .name = "yolo",
    .unit = "line",
    .is_in_folder = cp_is_yolo_folder,
    .is_file = is_file,
    .list = cp_list_yolo_files,
    .read = read_file,
    .unlabelled_is_background = true,
};
