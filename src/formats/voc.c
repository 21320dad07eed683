/* Pascal VOC: an XML file for each image, as labelImg, CVAT and Roboflow write them. */
#include <string.h>

#include "base/hull.h"
#include "formats/pairing.h"
#include "formats/text_lines.h"

static bool is_xml(const char *path)
{
    return cp_has_ending(path, ".xml");
}

static bool is_file(const char *path, bool *out_of_memory)
{
    if (!is_xml(path))
        return false;
    cp_buffer text = {0};
    cp_lines lines;
    cp_status status = cp_lines_read(&lines, path, &text, NULL);
    *out_of_memory |= status == CP_ERROR_MEMORY;
    bool found =
        status == CP_OK && (strstr(lines.rest, "<annotation>") || strstr(lines.rest, "<annotation "));
    cp_buffer_free(&text);
    return found;
}

static bool is_in_folder(cp_folder *folder)
{
    return cp_folder_has(folder, "", is_xml, is_file);
}

#ifdef CP_HAVE_EXPAT
#include <expat.h>

static cp_status read_stems(const char *path, cp_name_table *stems, cp_error *error)
{
    cp_buffer text = {0};
    cp_lines lines;
    cp_status status = cp_lines_read(&lines, path, &text, error);
    for (const char *line; status == CP_OK && (line = cp_next_line(&lines));)
        if (cp_name_add(stems, line) == CP_NO_NAME)
            status = cp_fail_memory(error, path);
    cp_buffer_free(&text);
    return status;
}

static cp_status list(cp_import *import, cp_error *error)
{
    cp_path split;
    CP_TRY(cp_choose_split(import->splits, cp_path_join(import->source, "ImageSets/Main").text, ".txt",
                           &split, error));
    cp_name_table stems = {0};
    cp_status status = *split.text ? read_stems(split.text, &stems, error) : CP_OK;
    if (status == CP_OK)
        status = cp_pair_loose_files(
            import, (cp_pairing){.is_label = is_xml, .stems = *split.text ? &stems : NULL}, error);
    cp_name_table_free(&stems);
    return status;
}

/* The numbers of an object. The second kind of box is roLabelImg's. */
enum { XMIN, YMIN, XMAX, YMAX, CX, CY, WIDTH, HEIGHT, ANGLE, NUMBERS };
static const char *const number_paths[NUMBERS] = {"bndbox/xmin", "bndbox/ymin", "bndbox/xmax",
                                                  "bndbox/ymax", "robndbox/cx", "robndbox/cy",
                                                  "robndbox/w",  "robndbox/h",  "robndbox/angle"};

#define OBJECT "/annotation/object"

typedef struct {
    cp_label_file *file;
    XML_Parser parser;
    uint32_t lines_before; /* the blank ones that expat is not given */
    cp_buffer path, value; /* of the element that is open */
    cp_path image_name;

    /* The object that is open. */
    uint32_t line;
    double numbers[NUMBERS];
    double x;       /* of the polygon's next point */
    double degrees; /* CVAT's attribute "rotation" */
    bool difficult, in_rotation, broken;
} reader;

static void begin_object(reader *r)
{
    r->line = r->lines_before + (uint32_t)XML_GetCurrentLineNumber(r->parser);
    for (int i = 0; i < NUMBERS; i++)
        r->numbers[i] = NAN;
    r->degrees = 0;
    r->difficult = r->in_rotation = r->broken = false;
    cp_buffer_cut(&r->file->name, 0);
    cp_polygons_clear(&r->file->polygons);
}

static double read_number(reader *r, const char *text)
{
    double number = cp_parse_number(text);
    if (isnan(number) && !r->broken)
        cp_skip_for_number(r->file, r->line, text);
    r->broken |= isnan(number);
    return number;
}

/* `path` is within the object, so the boxes and names of its parts do not match. */
static void read_object_value(reader *r, const char *path, const char *text)
{
    for (int i = 0; i < NUMBERS; i++)
        if (strcmp(path, number_paths[i]) == 0)
            r->numbers[i] = read_number(r, text);
    if (strcmp(path, "name") == 0)
        cp_buffer_text(&r->file->name, text);
    else if (strcmp(path, "difficult") == 0)
        r->difficult = cp_parse_number(text) >= 1 || strcasecmp(text, "true") == 0;
    else if (strncmp(path, "polygon/x", strlen("polygon/x")) == 0 || strcmp(path, "polygon/pt/x") == 0)
        r->x = read_number(r, text);
    else if (strncmp(path, "polygon/y", strlen("polygon/y")) == 0 || strcmp(path, "polygon/pt/y") == 0)
        cp_polygons_add(&r->file->polygons, (cp_point){r->x, read_number(r, text)});
    else if (strcmp(path, "attributes/attribute/name") == 0)
        r->in_rotation = strcmp(text, "rotation") == 0;
    else if (strcmp(path, "attributes/attribute/value") == 0 && r->in_rotation)
        r->degrees = read_number(r, text);
}

static void add_turned_box(cp_polygons *polygons, cp_box box, double angle)
{
    cp_point corners[4];
    cp_turned_box_corners(cp_turn_box(box, angle), corners);
    cp_polygons_add_ring(polygons, corners, CP_COUNT(corners));
}

static void end_object(reader *r)
{
    cp_label_file *file = r->file;
    cp_polygons *polygons = &file->polygons;
    const double *n = r->numbers;
    if (r->broken)
        return;
    cp_box box = cp_map_box(CP_IDENTITY_MAP, (cp_box){n[XMIN], n[YMIN], n[XMAX], n[YMAX]});
    bool has_box = !isnan(n[XMIN] + n[YMIN] + n[XMAX] + n[YMAX]);
    cp_polygons_close(polygons);
    if (!polygons->rings && !isnan(n[CX] + n[CY] + n[WIDTH] + n[HEIGHT] + n[ANGLE]))
        add_turned_box(polygons,
                       (cp_box){n[CX] - n[WIDTH] / 2, n[CY] - n[HEIGHT] / 2, n[CX] + n[WIDTH] / 2,
                                n[CY] + n[HEIGHT] / 2},
                       n[ANGLE]);
    if (!polygons->rings && has_box && r->degrees != 0)
        add_turned_box(polygons, box, r->degrees * CP_PI / 180);
    if (!polygons->rings && !has_box) {
        cp_label_file_skip(file, r->line, CP_PROBLEM_BAD_RECORD,
                           "give it a bndbox with xmin, ymin, xmax and ymax", "the object has no whole box");
        return;
    }
    cp_label_file_add(file, &(cp_label){.number = r->line,
                                        .class_name = cp_buffer_string(&file->name),
                                        .ignore = r->difficult,
                                        .box = box,
                                        .polygons = polygons->rings ? polygons : NULL});
}

static void on_start(void *context, const char *name, const char **attributes)
{
    (void)attributes;
    reader *r = context;
    if (!r->path.length && strcmp(name, "annotation") != 0)
        r->file->item->is_other = true;
    cp_buffer_printf(&r->path, "/%s", name);
    cp_buffer_cut(&r->value, 0);
    if (strcmp(cp_buffer_string(&r->path), OBJECT) == 0)
        begin_object(r);
}

static void on_text(void *context, const char *text, int length)
{
    reader *r = context;
    cp_buffer_add(&r->value, text, (size_t)length);
}

static const char *trimmed_value(reader *r)
{
    while (r->value.length && strchr(" \t\r\n", r->value.data[r->value.length - 1]))
        cp_buffer_cut(&r->value, r->value.length - 1);
    const char *text = cp_buffer_string(&r->value);
    return text + strspn(text, " \t\r\n");
}

static void on_end(void *context, const char *name)
{
    reader *r = context;
    if (r->path.failed)
        return;
    const char *path = r->path.data, *text = trimmed_value(r);
    if (strcmp(path, OBJECT) == 0)
        end_object(r);
    else if (strncmp(path, OBJECT "/", strlen(OBJECT "/")) == 0)
        read_object_value(r, path + strlen(OBJECT "/"), text);
    else if (strcmp(path, "/annotation/filename") == 0)
        r->image_name = cp_path_join("", text);
    else if (strcmp(path, "/annotation/size/width") == 0)
        r->file->item->width = cp_stated_side(cp_parse_number(text));
    else if (strcmp(path, "/annotation/size/height") == 0)
        r->file->item->height = cp_stated_side(cp_parse_number(text));
    cp_buffer_cut(&r->path, r->path.length - strlen(name) - 1);
    cp_buffer_cut(&r->value, 0);
}

static cp_status parse(reader *r, const char *text, cp_error *error)
{
    const char *path = r->file->path;
    for (; *text && strchr(" \t\r\n", *text); text++) /* XML allows none before its declaration */
        r->lines_before += *text == '\n';
    XML_SetUserData(r->parser, r);
    XML_SetElementHandler(r->parser, on_start, on_end);
    XML_SetCharacterDataHandler(r->parser, on_text);
    bool parsed = XML_Parse(r->parser, text, (int)strlen(text), XML_TRUE) == XML_STATUS_OK;
    if (r->path.failed || r->value.failed || XML_GetErrorCode(r->parser) == XML_ERROR_NO_MEMORY)
        return cp_fail_memory(error, path);
    if (parsed || r->file->item->is_other)
        return cp_label_file_name_image(r->file, r->image_name.text, error);
    return cp_fail(error, CP_ERROR_DATA,
                   "%s: line %lu, column %lu: broken XML: %s; mend it there, or export the file again", path,
                   r->lines_before + XML_GetCurrentLineNumber(r->parser),
                   XML_GetCurrentColumnNumber(r->parser) + 1, XML_ErrorString(XML_GetErrorCode(r->parser)));
}

static cp_status read_file(cp_label_file *file, cp_error *error)
{
    cp_lines lines;
    CP_TRY(cp_lines_read(&lines, file->path, &file->text, error));
    /* The text is UTF-8 by now, whatever it declares. */
    reader r = {.file = file, .parser = XML_ParserCreate("UTF-8")};
    if (!r.parser)
        return cp_fail_memory(error, file->path);
    cp_status status = parse(&r, lines.rest, error);
    XML_ParserFree(r.parser);
    cp_buffer_free(&r.path);
    cp_buffer_free(&r.value);
    return status;
}

#else

static cp_status list(cp_import *import, cp_error *error)
{
    return cp_fail(error, CP_ERROR_DATA,
                   "%s: a Pascal VOC dataset, and this build lacks expat; run `make deps`, and build again",
                   import->source);
}

#endif

const cp_label_format cp_voc_format = {
    .name = "voc",
    .unit = "line",
    .is_in_folder = is_in_folder,
    .is_file = is_file,
    .list = list,
#ifdef CP_HAVE_EXPAT
    .read = read_file,
#endif
};
