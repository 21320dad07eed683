#include "coco/record.h"

#include <stdlib.h>

#include "base/hull.h"
#include "base/memory.h"
#include "image/probe.h"

/* A number, quoted or not; NaN for anything else. */
static double read_number(cp_json *json)
{
    if (cp_json_at_number(json))
        return cp_json_number(json);
    cp_span value = cp_json_skip(json);
    if (value.start[0] == '"') {
        cp_json inner = {.at = value.start + 1};
        double number = cp_json_number(&inner);
        if (cp_json_peek(&inner) == '"')
            return number;
    }
    return NAN;
}

static bool read_flag(cp_json *json)
{
    cp_span value = cp_json_skip(json);
    double number = read_number(&(cp_json){.at = value.start});
    return number > 0 || cp_span_is(value, "true") || cp_span_is(value, "\"true\"") ||
           cp_span_is(value, "\"True\"") || cp_span_is(value, "\"TRUE\"");
}

/* Returns whether it was quoted. */
static bool read_text(cp_json *json, cp_buffer *text)
{
    cp_buffer_cut(text, 0);
    if (cp_json_peek(json) == '"') {
        cp_json_string(json, text);
        return true;
    }
    bool number = cp_json_at_number(json);
    cp_span value = cp_json_skip(json);
    if (!number || !value.length || !strchr("0123456789", value.start[value.length - 1]))
        return false;
    size_t whole = strspn(value.start, "-0123456789");
    if (value.start[whole] == '.' && whole + 1 + strspn(value.start + whole + 1, "0") == value.length)
        value.length = whole;
    double exact = whole < value.length ? cp_json_number(&(cp_json){.at = value.start}) : NAN;
    if (fabs(exact) < 0x1p53 && exact == floor(exact)) /* 1e+05, as R writes it */
        cp_buffer_printf(text, "%lld", (long long)exact);
    else
        cp_buffer_add(text, value.start, value.length);
    return false;
}

/* Fills `values` from a list of exactly that many numbers. Returns the list's length, or SIZE_MAX for a value
 * that is neither a list nor null. */
static size_t read_numbers(cp_json *json, double *values, size_t wanted)
{
    if (cp_json_peek(json) != '[')
        return cp_span_is(cp_json_skip(json), "null") ? 0 : SIZE_MAX;
    size_t count = 0;
    for (; cp_json_item(json, count); count++) {
        double value = read_number(json);
        if (count < wanted)
            values[count] = value;
    }
    return count;
}

/* Whether the list ahead holds one value alone, which opens with `bracket`. */
static bool lists_one(cp_json ahead, char bracket)
{
    return cp_json_item(&ahead, 0) && cp_json_peek(&ahead) == bracket && cp_json_skip(&ahead).length &&
           cp_json_peek(&ahead) == ']';
}

static void read_bbox(cp_json *json, cp_record *record)
{
    bool wrapped = lists_one(*json, '[') && cp_json_item(json, 0);
    size_t count = read_numbers(json, record->bbox, 4);
    if (wrapped)
        cp_json_item(json, 1);
    record->has_bbox = count == 4;
    for (size_t i = 0; i < 4 && record->has_bbox; i++)
        record->has_bbox = fabs(record->bbox[i]) <= CP_MAX_COORDINATE;
    record->bbox_broken = count && !record->has_bbox;
    record->bbox_hint = count == 5   ? "has five numbers, like a rotated box with its angle"
                        : count == 8 ? "has eight numbers, like the corners of a rotated box"
                                     : NULL;
}

static void read_rbox(cp_json *json, cp_record *record)
{
    size_t count = read_numbers(json, record->rbox, 5);
    record->has_rbox = count == 5 && record->rbox[2] >= 0 && record->rbox[3] >= 0;
    for (size_t i = 0; i < 5 && record->has_rbox; i++)
        record->has_rbox = fabs(record->rbox[i]) <= CP_MAX_COORDINATE;
    record->rbox_broken = count && !record->has_rbox;
}

/* Reads [x, y], OpenCV's [[x, y]] or {"x": x, "y": y}. After anything else the cursor is of no use. */
static bool read_point(cp_json *json, double xy[2])
{
    xy[0] = xy[1] = NAN;
    cp_span key;
    if (cp_json_peek(json) == '{') {
        for (size_t i = 0; cp_json_member(json, i, &key); i++) {
            double value = read_number(json);
            if (cp_span_is(key, "x") || cp_span_is(key, "y"))
                xy[*key.start == 'y'] = value;
        }
        return !isnan(xy[0] + xy[1]);
    }
    if (!cp_json_item(json, 0))
        return false;
    bool nested = cp_json_peek(json) == '[';
    for (size_t i = 0; i < 2; i++) {
        if ((nested || i) && !cp_json_item(json, i))
            return false;
        if (!cp_json_at_number(json) && cp_json_peek(json) != '"')
            return false;
        xy[i] = read_number(json);
    }
    return !cp_json_item(json, 2) && !(nested && cp_json_item(json, 1)) && !json->fault_at;
}

/* Whether the list ahead holds points and nothing else. */
static bool lists_points(cp_json ahead)
{
    size_t count = 0;
    for (double xy[2]; cp_json_item(&ahead, count); count++)
        if (!read_point(&ahead, xy))
            return false;
    return count > 0;
}

static void add_coordinate(cp_record *record, size_t index, double value)
{
    if (record->coordinates_read++ / 2 >= CP_MAX_VERTICES)
        record->shape_fault = "has more than a million vertices";
    else if (!(fabs(value) <= CP_MAX_COORDINATE))
        record->shape_fault = "has a coordinate that is not a number within a million pixels";
    else if (index < record->coordinate_capacity ||
             CP_GROW(record->coordinates, record->coordinate_capacity, index + 1))
        record->coordinates[index] = value;
    else
        record->out_of_memory = true;
}

/* Appends the part to `scratch` if it has an inside, and says whether it did. */
static bool read_part(cp_json *json, cp_record *record)
{
    size_t count = 0;
    if (lists_points(*json))
        for (double xy[2]; cp_json_item(json, count) && read_point(json, xy); count += 2) {
            add_coordinate(record, count, xy[0]);
            add_coordinate(record, count + 1, xy[1]);
        }
    else
        for (; cp_json_item(json, count); count++)
            add_coordinate(record, count, read_number(json));
    if (count >= 6 && count % 2)
        record->shape_fault = "has an odd number of coordinates";
    record->lost_fragment |= count && count < 6;
    if (count < 6 || record->shape_fault || record->out_of_memory)
        return false;
    cp_code_write_polygon(&record->scratch, record->coordinates, count / 2);
    return true;
}

/* Reads a polygon, or the polygons in a list. Exporters leave out the outer list, or wrap it in more. Returns
 * the number of parts. */
static uint32_t read_parts(cp_json *json, cp_record *record, int depth)
{
    enum { MOST_LISTS = 3 };
    cp_json ahead = {.at = json->at + 1};
    if (cp_json_peek(&ahead) != '[' || depth == MOST_LISTS || lists_points(*json))
        return read_part(json, record);
    uint32_t parts = 0;
    for (size_t i = 0; cp_json_item(json, i); i++) {
        if (cp_json_peek(json) == '[')
            parts += read_parts(json, record, depth + 1);
        else if (cp_json_skip(json).length)
            record->shape_fault = "mixes polygons with other values";
    }
    return parts;
}

static void read_polygons(cp_json *json, cp_record *record)
{
    uint32_t parts = read_parts(json, record, 0);
    if (!parts && record->lost_fragment && !record->shape_fault)
        record->shape_fault = "has fewer than three vertices";
    if (!parts || record->shape_fault)
        return;
    record->shape_kind = CP_SHAPE_POLYGONS;
    cp_code_write(&record->shape, parts);
    cp_buffer_add(&record->shape, record->scratch.data, record->scratch.length);
}

/* Undoes Python's str() of bytes: b'...' with its backslashes doubled. */
static cp_span unwrap_bytes(cp_buffer *text)
{
    if (text->length < 3 || memcmp(text->data, "b'", 2) != 0 || text->data[text->length - 1] != '\'')
        return (cp_span){cp_buffer_string(text), text->length};
    size_t length = 0;
    for (size_t i = 2; i < text->length - 1; i += text->data[i] == '\\' ? 2 : 1)
        text->data[length++] = text->data[i];
    return (cp_span){text->data, length};
}

static bool read_counts(cp_json *json, cp_record *record)
{
    record->runs.count = 0;
    if (cp_json_peek(json) != '[') {
        bool quoted = read_text(json, &record->scratch);
        cp_span text = unwrap_bytes(&record->scratch);
        return quoted && cp_rle_from_text(&record->runs, text.start, text.length);
    }
    bool valid = true;
    for (size_t i = 0; cp_json_item(json, i); i++) {
        double length = read_number(json);
        valid = valid && length >= 0 && length <= UINT32_MAX && length == (uint32_t)length;
        cp_rle_add(&record->runs, valid ? (uint32_t)length : 0);
    }
    return valid;
}

static void read_rle(cp_json *json, cp_record *record)
{
    double size[2] = {0, 0};
    bool has_size = false, has_counts = false;
    cp_span key;
    size_t members = 0;
    for (; cp_json_member(json, members, &key); members++) {
        if (cp_span_is(key, "size"))
            has_size = read_numbers(json, size, 2) == 2;
        else if (cp_span_is(key, "counts"))
            has_counts = read_counts(json, record);
        else
            cp_json_skip(json);
    }
    if (!members)
        return;
    double total = 0;
    for (size_t i = 0; has_counts && i < record->runs.count; i++)
        total += record->runs.lengths[i];
    bool fits =
        size[0] * size[1] <= INT32_MAX || (size[0] <= CP_MAX_SLIDE_SIDE && size[1] <= CP_MAX_SLIDE_SIDE);
    if (!has_size || !(size[0] >= 1 && size[1] >= 1 && fits))
        record->shape_fault = "is an RLE without a usable size";
    else if (!has_counts)
        record->shape_fault = "is an RLE whose counts cannot be read";
    else if (total != floor(size[0]) * floor(size[1]))
        record->shape_fault = "is an RLE whose counts do not add up to its size";
    if (record->shape_fault)
        return;
    record->shape_kind = CP_SHAPE_RUNS;
    cp_code_write_runs(&record->shape, (uint32_t)size[0], (uint32_t)size[1], record->runs.lengths,
                       record->runs.count);
}

static void forget_shape(cp_record *record)
{
    cp_buffer_cut(&record->shape, 0);
    cp_buffer_cut(&record->scratch, 0);
    record->shape_kind = CP_SHAPE_NONE;
    record->shape_fault = NULL;
    record->lost_fragment = false;
    record->coordinates_read = 0;
}

static void read_segmentation(cp_json *json, cp_record *record)
{
    forget_shape(record);
    if (lists_one(*json, '{')) { /* as pycocotools' encode returns it */
        cp_json_item(json, 0);
        read_rle(json, record);
        cp_json_item(json, 1);
    } else if (cp_json_peek(json) == '[') {
        read_polygons(json, record);
    } else if (cp_json_peek(json) == '{') {
        read_rle(json, record);
    } else {
        cp_span value = cp_json_skip(json);
        if (!cp_span_is(value, "null") && !cp_span_is(value, "\"\""))
            record->shape_fault = "is neither polygons nor an RLE";
    }
}

/* LVIS has only the address of each image. */
static void read_address(cp_json *json, cp_record *record)
{
    read_text(json, &record->name);
    if (!strstr(cp_buffer_string(&record->name), "://"))
        cp_buffer_cut(&record->name, 0);
    record->name_is_address = true;
}

static void read_name(cp_json *json, cp_span key, cp_record *record)
{
    read_text(json, &record->name);
    record->name_is_file = !cp_span_is(key, "name");
    record->name_is_address = false;
}

static void read_attributes(cp_json *json, cp_record *record)
{
    cp_span key;
    for (size_t i = 0; cp_json_member(json, i, &key); i++) {
        double value = read_number(json);
        if (cp_span_is(key, "rotation") && isfinite(value))
            record->rotation = value;
    }
}

/* CVAT writes a rotated box as the box before it was turned, with the angle among its attributes. */
static void turn_box(cp_record *record)
{
    double *b = record->bbox;
    cp_point corners[4];
    cp_turned_box_corners(cp_turn_box(cp_box_of_xywh(b), record->rotation * CP_PI / 180), corners);
    for (size_t i = 0; i < 8; i++)
        add_coordinate(record, i, round(1000 * (i % 2 ? corners[i / 2].y : corners[i / 2].x)) / 1000);
    if (record->shape_fault || record->out_of_memory)
        return;
    record->shape_kind = CP_SHAPE_POLYGONS;
    cp_code_write(&record->shape, 1);
    cp_code_write_polygon(&record->shape, record->coordinates, 4);
    if (record->shape.failed)
        return;
    cp_box bounds = cp_shape_bounds(cp_record_shape(record));
    memcpy(b, (double[]){bounds.x1, bounds.y1, bounds.x2 - bounds.x1, bounds.y2 - bounds.y1},
           sizeof record->bbox);
}

static void read_rare_member(cp_json *json, cp_span key, cp_record *record)
{
    record->federated |=
        cp_span_is(key, "neg_category_ids") || cp_span_is(key, "not_exhaustive_category_ids");
    if (cp_span_is(key, "ignore"))
        record->ignore = read_flag(json);
    else if (cp_span_is(key, "whole"))
        record->cut = cp_span_is(cp_json_skip(json), "false");
    else if (cp_span_is(key, "attributes") && cp_json_peek(json) == '{')
        read_attributes(json, record);
    else if (cp_span_is(key, "keypoints") && cp_json_peek(json) != 'n')
        record->keypoints = cp_json_skip(json);
    else if (cp_span_is(key, "category_name"))
        read_text(json, &record->category_name);
    else if (cp_span_is(key, "rbox"))
        read_rbox(json, record);
    else
        cp_json_skip(json);
}

static void read_member(cp_json *json, cp_span key, cp_record *record)
{
    if (cp_span_is(key, "id"))
        record->id_quoted = read_text(json, &record->id);
    else if (cp_span_is(key, "image_id"))
        read_text(json, &record->image_id);
    else if (cp_span_is(key, "category_id"))
        read_text(json, &record->category_id);
    else if (cp_span_is(key, "segmentation"))
        read_segmentation(json, record);
    else if (cp_span_is(key, "bbox"))
        read_bbox(json, record);
    else if (cp_span_is(key, "iscrowd"))
        record->crowd = read_flag(json);
    else if (cp_span_is(key, "area"))
        record->area = read_number(json);
    else if (cp_span_is(key, "score"))
        record->score = read_number(json);
    else if (cp_span_is(key, "file_name") || ((cp_span_is(key, "name") || cp_span_is(key, "filename")) &&
                                              (!record->name.length || record->name_is_address)))
        read_name(json, key, record);
    else if (cp_span_is(key, "coco_url") && !record->name.length)
        read_address(json, record);
    else if (cp_span_is(key, "significant_bits"))
        record->significant_bits = read_number(json);
    else if (cp_span_is(key, "width"))
        record->width = read_number(json);
    else if (cp_span_is(key, "height"))
        record->height = read_number(json);
    else if (cp_span_is(key, "source_image_id"))
        read_text(json, &record->source_image_id);
    else
        read_rare_member(json, key, record);
}

#define TEXT_BUFFERS(record)                                                                    \
    {                                                                                           \
        &(record)->id, &(record)->image_id, &(record)->category_id, &(record)->source_image_id, \
            &(record)->name, &(record)->category_name, &(record)->shape, &(record)->scratch     \
    }

void cp_record_read(cp_json *json, cp_record *record)
{
    cp_buffer *buffers[] = TEXT_BUFFERS(record);
    for (size_t i = 0; i < CP_COUNT(buffers); i++)
        cp_buffer_cut(buffers[i], 0);
    forget_shape(record);
    record->width = record->height = record->area = record->score = record->significant_bits = NAN;
    record->id_quoted = record->has_bbox = record->bbox_broken = record->crowd = false;
    record->ignore = record->cut = record->federated = record->name_is_file = false;
    record->has_rbox = record->rbox_broken = record->name_is_address = false;
    record->bbox_hint = NULL;
    record->rotation = 0;
    record->keypoints = (cp_span){0};

    record->is_object = cp_json_peek(json) == '{';
    const char *start = json->at;
    cp_span key;
    if (!record->is_object)
        cp_json_skip(json);
    for (size_t i = 0; record->is_object && cp_json_member(json, i, &key); i++)
        read_member(json, key, record);
    if (record->rotation != 0 && record->has_bbox && record->shape_kind == CP_SHAPE_NONE &&
        !record->shape_fault)
        turn_box(record);
    record->text = (cp_span){start, json->fault_at ? 0 : (size_t)(json->at - start)};
}

bool cp_record_out_of_memory(const cp_record *record)
{
    const cp_buffer *buffers[] = TEXT_BUFFERS(record);
    bool failed = record->out_of_memory || record->runs.failed;
    for (size_t i = 0; i < CP_COUNT(buffers); i++)
        failed |= buffers[i]->failed;
    return failed;
}

void cp_record_free(cp_record *record)
{
    cp_buffer *buffers[] = TEXT_BUFFERS(record);
    for (size_t i = 0; i < CP_COUNT(buffers); i++)
        cp_buffer_free(buffers[i]);
    free(record->runs.lengths);
    free(record->coordinates);
}
