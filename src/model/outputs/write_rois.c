/* A set of ImageJ ROIs: a ZIP of files as ij.io.RoiDecoder reads them. Each has a header, its coordinates, a
 * second header and its name, all big-endian. */
#include "model/outputs/image_result.h"
#include "model/outputs/zip.h"

enum { HEADER_BYTES = 64, VERSION = 228, POLYGON = 0, RECTANGLE = 1 };

/* Offsets in the two headers. */
enum {
    VERSION_AT = 4,
    TYPE_AT = 6,
    TOP_AT = 8,
    LEFT_AT = 10,
    BOTTOM_AT = 12,
    RIGHT_AT = 14,
    POINT_COUNT_AT = 16,
    PATH_LENGTH_AT = 36,
    ALPHA_AT = 40,
    RGB_AT = 41,
    SECOND_HEADER_AT = 60
};
enum { NAME_OFFSET_AT = 16, NAME_LENGTH_AT = 20, GROUP_AT = 30 };

static void store(uint8_t *to, size_t bytes, size_t value)
{
    for (size_t i = 0; i < bytes; i++)
        to[i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
}

static void append(cp_buffer *roi, size_t bytes, size_t value)
{
    uint8_t stored[4];
    store(stored, bytes, value);
    cp_buffer_add(roi, stored, bytes);
}

static void append_float(cp_buffer *roi, double value)
{
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    append(roi, sizeof bits, bits);
}

/* All x and then all y, from the corner of its bounds. */
static void append_polygon(cp_buffer *roi, const cp_polygons *outline, cp_box bounds)
{
    for (size_t i = 0; i < outline->count; i++)
        append(roi, 2, (size_t)(outline->points[i].x - bounds.x1));
    for (size_t i = 0; i < outline->count; i++)
        append(roi, 2, (size_t)(outline->points[i].y - bounds.y1));
}

/* The segments of a java.awt.geom.PathIterator. */
static void append_path(cp_buffer *roi, const cp_polygons *outline)
{
    enum { MOVE_TO = 0, LINE_TO = 1, CLOSE = 4 };
    for (size_t ring = 0; ring < outline->rings; ring++) {
        size_t start = cp_ring_start(outline, ring);
        for (size_t i = start; i < outline->ends[ring]; i++) {
            append_float(roi, i == start ? MOVE_TO : LINE_TO);
            append_float(roi, outline->points[i].x);
            append_float(roi, outline->points[i].y);
        }
        append_float(roi, CLOSE);
    }
}

static void store_side(uint8_t *to, double side)
{
    store(to, 2, (size_t)CP_CLAMP(side, 0, INT16_MAX));
}

/* A polygon is one ring of 16-bit coordinates. Anything else is a composite ROI, a path of floats. */
static void append_shape(cp_buffer *roi, const cp_found_object *object, const cp_polygons *outline)
{
    cp_box bounds = cp_polygons_bounds(outline);
    bool is_small = fmax(bounds.x2, bounds.y2) <= INT16_MAX && outline->count <= INT16_MAX;
    bool is_polygon = !object->rotated && is_small && outline->rings == 1;
    size_t path_length = is_polygon ? 0 : 3 * outline->count + outline->rings;
    size_t point_count = is_polygon ? outline->count : 0;
    uint8_t header[HEADER_BYTES] = "Iout";
    store(header + VERSION_AT, 2, VERSION);
    header[TYPE_AT] = is_polygon ? POLYGON : RECTANGLE;
    store_side(header + TOP_AT, bounds.y1);
    store_side(header + LEFT_AT, bounds.x1);
    store_side(header + BOTTOM_AT, bounds.y2);
    store_side(header + RIGHT_AT, bounds.x2);
    store(header + POINT_COUNT_AT, 2, point_count);
    store(header + PATH_LENGTH_AT, 4, path_length);
    header[ALPHA_AT] = UINT8_MAX;
    cp_class_color(object->label, header + RGB_AT);
    store(header + SECOND_HEADER_AT, 4, HEADER_BYTES + 4 * (point_count + path_length));
    cp_buffer_add(roi, header, sizeof header);
    if (is_polygon)
        append_polygon(roi, outline, bounds);
    else
        append_path(roi, outline);
}

/* `name` is ASCII, and is stored as UTF-16. A group is one byte, and 0 is none. */
static void append_name(cp_buffer *roi, const char *name, int group)
{
    uint8_t header[HEADER_BYTES] = {0};
    store(header + NAME_OFFSET_AT, 4, roi->length + sizeof header);
    store(header + NAME_LENGTH_AT, 4, strlen(name));
    header[GROUP_AT] = (uint8_t)(group <= UINT8_MAX ? group : 0);
    cp_buffer_add(roi, header, sizeof header);
    for (const char *c = name; *c; c++)
        append(roi, 2, (size_t)*c);
}

static cp_status add_roi(cd_zip *zip, const cp_object_set *objects, size_t index, cd_object_scratch *scratch,
                         cp_error *error)
{
    CP_TRY(cd_outline_visible(objects, index, scratch, error));
    char name[24];
    char file_name[32];
    snprintf(name, sizeof name, "%04zu", index + 1);
    snprintf(file_name, sizeof file_name, "%s.roi", name);
    cp_buffer *roi = &scratch->text;
    cp_buffer_cut(roi, 0);
    append_shape(roi, &objects->items[index], &scratch->outline);
    append_name(roi, name, objects->items[index].label + 1);
    return cd_zip_add(zip, file_name, roi, error);
}

size_t cd_rois_bytes(const cp_image_info *info)
{
    (void)info;
    return CD_ZIP_BYTES;
}

cp_status cd_write_rois(const cd_image_result *result, const char *path, cp_error *error)
{
    cd_zip zip;
    CP_TRY(cd_zip_open(&zip, path, error));
    cd_object_scratch scratch = {0};
    cp_status status = CP_OK;
    for (size_t i = 0; i < result->objects->count && status == CP_OK; i++)
        status = add_roi(&zip, result->objects, i, &scratch, error);
    cd_object_scratch_free(&scratch);
    return cd_zip_finish(&zip, CD_SIGNATURE, status, error);
}
