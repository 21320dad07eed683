/* LabelMe: a JSON file for each image, which may hold the image too. */
#include <stdlib.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/memory.h"
#include "formats/json_values.h"
#include "formats/pairing.h"
#include "formats/text_lines.h"
#include "image/decoder.h"

static bool is_json(const char *path)
{
    return cp_has_ending(path, ".json");
}

static bool is_file(const char *path, bool *out_of_memory)
{
    return cp_sniff_json(path, out_of_memory) == CP_JSON_LABELME;
}

static bool is_in_folder(cp_folder *folder)
{
    return cp_folder_has(folder, "", is_json, is_file);
}

static cp_status list(cp_import *import, cp_error *error)
{
    return cp_pair_loose_files(import, (cp_pairing){.is_label = is_json}, error);
}

enum { LABEL, POINTS, GROUP, TYPE, MASK, SHAPE_MEMBERS };

typedef struct {
    cp_span members[SHAPE_MEMBERS];
    size_t next;  /* of its group; 0 for none */
    bool follows; /* it is in the group of an earlier shape */
} shape;

typedef struct {
    cp_label_file *file;
    shape *shapes;
    size_t count, capacity;
    cp_name_table groups;
    size_t *last_of_group;
    size_t group_capacity;
    cp_polygons points;
    cp_buffer text, bytes;
} reader;

/* ---- Embedded pictures ---- */

static cp_status decode_base64(reader *r, cp_span value, cp_error *error)
{
    cp_buffer_cut(&r->bytes, 0);
    bool valid = cp_add_base64_bytes(&r->bytes, cp_value_text(value, &r->text));
    if (r->text.failed || r->bytes.failed)
        return cp_fail_memory(error, r->file->path);
    if (!valid || !r->bytes.length)
        return cp_fail(error, CP_ERROR_DATA, "%s: a picture in it is not base64; save it again in LabelMe",
                       r->file->path);
    return CP_OK;
}

static cp_status extract_image(reader *r, cp_span data, cp_error *error)
{
    cp_label_file *file = r->file;
    CP_TRY(decode_base64(r, data, error));
    cp_path path;
    CP_TRY(
        cp_label_file_extract(file, &r->bytes, r->bytes.data[0] == '\xff' ? ".jpg" : ".png", &path, error));
    file->item->image = strdup(path.text);
    file->item->name = strdup(cp_path_name(path.text));
    file->item->is_extracted = true;
    return file->item->image && file->item->name ? CP_OK : cp_fail_memory(error, file->path);
}

static void trace_picture(const cp_picture *picture, int left, int top, cp_polygons *polygons)
{
    uint64_t *words = cp_alloc(cp_bitmap_words(picture->width, picture->height), sizeof *words);
    polygons->failed |= !words;
    if (!words)
        return;
    cp_bitmap bitmap =
        cp_bitmap_clear(words, (cp_rect){left, top, left + picture->width, top + picture->height});
    for (int y = 0; y < picture->height; y++)
        for (int x = 0; x < picture->width; x++)
            if (*cp_picture_at(picture, x, y))
                cp_bitmap_toggle(&bitmap, left + x, top + y);
    size_t first = polygons->rings;
    cp_polygons_trace(polygons, &bitmap);
    cp_polygons_join(polygons, first);
    free(words);
}

/* A PNG whose corner lies at the shape's first point. */
static cp_status add_mask(reader *r, const shape *s, cp_error *error)
{
    CP_TRY(decode_base64(r, s->members[MASK], error));
    cp_path path;
    CP_TRY(cp_label_file_extract(r->file, &r->bytes, ".mask", &path, error));
    cp_image_info info;
    cp_picture picture = {0};
    cp_status status = cp_image_probe(path.text, &info, error);
    if (status == CP_OK)
        status = cp_decode_new(&(cp_decode_request){.path = path.text, .info = &info, .reduction = 1},
                               &picture, error);
    unlink(path.text);
    if (status == CP_OK)
        trace_picture(&picture, (int)r->points.points[0].x, (int)r->points.points[0].y, &r->file->polygons);
    free(picture.pixels);
    return status;
}

/* ---- Shapes ---- */

/* With enough sides to stay within a twentieth of a pixel. */
static void add_circle(cp_polygons *polygons, cp_point center, cp_point rim)
{
    const double tolerance = 0.05;
    double radius = hypot(rim.x - center.x, rim.y - center.y);
    int sides = 4 * cp_ceil(fmax(CP_PI / 4 * sqrt(radius / (2 * tolerance)), 3));
    for (int i = 0; i < sides; i++) {
        double angle = 2 * CP_PI * i / sides;
        cp_polygons_add(polygons, (cp_point){center.x + radius * cos(angle), center.y + radius * sin(angle)});
    }
    cp_polygons_close(polygons);
}

static bool has_type(const shape *s, const char *const *types)
{
    for (; *types; types++)
        if (cp_span_is(s->members[TYPE], *types))
            return true;
    return false;
}
#define HAS_TYPE(s, ...) has_type(s, (const char *const[]){__VA_ARGS__, NULL})

static cp_status add_shape(reader *r, size_t index, cp_error *error)
{
    cp_label_file *file = r->file;
    const shape *s = &r->shapes[index];
    uint32_t number = (uint32_t)index + 1;
    cp_polygons_clear(&r->points);
    if (!cp_value_ring(s->members[POINTS], &r->points)) {
        cp_label_file_skip(file, number, CP_PROBLEM_BAD_RECORD, "draw it again",
                           "its points are not pairs of numbers within a million pixels");
    } else if (HAS_TYPE(s, "\"rectangle\"")) {
        cp_polygons_add_box(&file->polygons, cp_polygons_bounds(&r->points));
    } else if (HAS_TYPE(s, "\"circle\"") && r->points.count == 2) {
        add_circle(&file->polygons, r->points.points[0], r->points.points[1]);
    } else if (HAS_TYPE(s, "\"mask\"")) {
        size_t rings = file->polygons.rings;
        cp_status status = add_mask(r, s, error);
        if (status != CP_OK && status != CP_ERROR_DATA)
            return status;
        if (file->polygons.rings == rings)
            cp_label_file_skip(file, number, CP_PROBLEM_BAD_MASK, NULL, "its mask is empty or damaged");
    } else if (HAS_TYPE(s, "", "\"polygon\"", "\"rotation\"", "\"oriented_rectangle\"")) {
        cp_polygons_add_ring(&file->polygons, r->points.points, r->points.count);
    } else {
        cp_label_file_skip(file, number, CP_PROBLEM_EMPTY_OBJECT, "outline the object, or draw its box",
                           "a shape of type \"%.40s\" has no area",
                           cp_value_text(s->members[TYPE], &r->text));
    }
    return r->points.failed ? cp_fail_memory(error, file->path) : CP_OK;
}

static cp_status add_object(reader *r, size_t first, cp_error *error)
{
    cp_label_file *file = r->file;
    const shape *s = &r->shapes[first];
    cp_polygons_clear(&file->polygons);
    size_t index = first;
    do {
        CP_TRY(add_shape(r, index, error));
        index = r->shapes[index].next;
    } while (index);
    if (!file->polygons.rings)
        return CP_OK;
    const char *name = cp_value_text(s->members[LABEL], &file->name);
    bool ignore = strcmp(name, "__ignore__") == 0;
    bool is_box = file->polygons.rings == 1 && HAS_TYPE(s, "\"rectangle\"");
    cp_label_file_add(file, &(cp_label){.number = (uint32_t)first + 1,
                                        .class_name = ignore ? NULL : name,
                                        .ignore = ignore,
                                        .box = cp_polygons_bounds(&file->polygons),
                                        .polygons = is_box ? NULL : &file->polygons});
    return CP_OK;
}

/* Shapes with one label and one group_id are the parts of one object. */
static bool join_group(reader *r, size_t index)
{
    shape *s = &r->shapes[index];
    cp_span group = s->members[GROUP];
    if (!group.length)
        return true;
    cp_value_text(s->members[LABEL], &r->text);
    cp_buffer_printf(&r->text, "\n%.*s", (int)group.length, group.start);
    size_t known = r->groups.count;
    uint32_t number = cp_name_add(&r->groups, cp_buffer_string(&r->text));
    if (number == CP_NO_NAME || !CP_GROW(r->last_of_group, r->group_capacity, r->groups.count))
        return false;
    s->follows = number < known;
    if (s->follows)
        r->shapes[r->last_of_group[number]].next = index;
    r->last_of_group[number] = index;
    return !r->text.failed;
}

static cp_status read_shapes(reader *r, cp_span shapes, cp_error *error)
{
    static const char *const keys[] = {"label", "points", "group_id", "shape_type", "mask", NULL};
    cp_json json = cp_value_items(shapes);
    for (; cp_json_item(&json, r->count); r->count++) {
        if (!CP_GROW(r->shapes, r->capacity, r->count + 1))
            return cp_fail_memory(error, r->file->path);
        r->shapes[r->count] = (shape){0};
        cp_json_pick(&json, keys, r->shapes[r->count].members);
        if (!join_group(r, r->count))
            return cp_fail_memory(error, r->file->path);
    }
    for (size_t i = 0; i < r->count; i++)
        if (!r->shapes[i].follows)
            CP_TRY(add_object(r, i, error));
    return CP_OK;
}

static cp_status read_document(reader *r, cp_error *error)
{
    enum { SHAPES, IMAGE_PATH, IMAGE_DATA, WIDTH, HEIGHT, MEMBERS };
    static const char *const keys[] = {"shapes", "imagePath", "imageData", "imageWidth", "imageHeight", NULL};
    cp_label_file *file = r->file;
    cp_lines lines;
    CP_TRY(cp_lines_read(&lines, file->path, &file->text, error));
    const char *end = file->text.data + file->text.length;
    cp_json json = {.at = lines.rest};
    cp_span members[MEMBERS];
    cp_json_pick(&json, keys, members);
    cp_json_finish(&json, end);
    if (json.fault_at)
        return cp_json_explain(&json, lines.rest, end, (cp_text_position){1, 1}, file->path, error);
    file->item->is_other = !members[SHAPES].length || *members[SHAPES].start != '[';
    if (file->item->is_other)
        return CP_OK;
    file->item->width = cp_stated_side(cp_value_number(members[WIDTH]));
    file->item->height = cp_stated_side(cp_value_number(members[HEIGHT]));
    CP_TRY(cp_label_file_name_image(file, cp_value_text(members[IMAGE_PATH], &r->text), error));
    if (!file->item->image && members[IMAGE_DATA].length > strlen("\"\""))
        CP_TRY(extract_image(r, members[IMAGE_DATA], error));
    CP_TRY(read_shapes(r, members[SHAPES], error));
    return r->text.failed ? cp_fail_memory(error, file->path) : CP_OK;
}

static cp_status read_file(cp_label_file *file, cp_error *error)
{
    reader r = {.file = file};
    cp_status status = read_document(&r, error);
    free(r.shapes);
    free(r.last_of_group);
    cp_name_table_free(&r.groups);
    cp_polygons_free(&r.points);
    cp_buffer_free(&r.text);
    cp_buffer_free(&r.bytes);
    return status;
}

const cp_label_format cp_labelme_format = {
    .name = "labelme",
    .unit = "shape",
    .is_in_folder = is_in_folder,
    .is_file = is_file,
    .list = list,
    .read = read_file,
};
