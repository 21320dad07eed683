#include "formats/json_values.h"

#include "base/files.h"
#include "base/json_stream.h"

void cp_json_pick(cp_json *json, const char *const *keys, cp_span *values)
{
    for (size_t k = 0; keys[k]; k++)
        values[k] = (cp_span){"", 0};
    if (cp_json_peek(json) != '{') {
        cp_json_skip(json);
        return;
    }
    cp_span key;
    for (size_t i = 0; cp_json_member(json, i, &key); i++) {
        cp_span value = cp_json_skip(json);
        for (size_t k = 0; keys[k]; k++)
            if (cp_span_is(key, keys[k]) && value.length && !cp_span_is(value, "null"))
                values[k] = value;
    }
}

void cp_value_pick(cp_span object, const char *const *keys, cp_span *values)
{
    cp_json_pick(&(cp_json){.at = object.length ? object.start : "null"}, keys, values);
}

cp_json cp_value_items(cp_span value)
{
    return (cp_json){.at = value.length && *value.start == '[' ? value.start : "[]"};
}

const char *cp_value_text(cp_span value, cp_buffer *text)
{
    cp_buffer_cut(text, 0);
    if (value.length && cp_json_at_number(&(cp_json){.at = value.start}))
        cp_buffer_add(text, value.start, value.length);
    if (!value.length || *value.start != '"')
        return cp_buffer_string(text);
    cp_buffer raw = {0};
    cp_json_string(&(cp_json){.at = value.start}, &raw);
    cp_add_as_utf8(text, cp_buffer_string(&raw));
    text->failed |= raw.failed;
    cp_buffer_free(&raw);
    return cp_buffer_string(text);
}

double cp_value_number(cp_span value)
{
    bool quoted = value.length && *value.start == '"';
    cp_json json = {.at = value.start + quoted};
    double number = value.length && cp_json_at_number(&json) ? cp_json_number(&json) : NAN;
    return json.fault_at || (quoted && *json.at != '"') ? NAN : number;
}

/* GeoJSON allows a height after x and y. */
static bool read_point(cp_json *json, cp_point *point)
{
    double xy[2] = {NAN, NAN};
    for (size_t i = 0; cp_json_item(json, i); i++) {
        double value = cp_json_at_number(json) ? cp_json_number(json) : cp_value_number(cp_json_skip(json));
        if (i < 2)
            xy[i] = value;
    }
    *point = (cp_point){xy[0], xy[1]};
    return !json->fault_at && fabs(xy[0]) <= CP_MAX_COORDINATE && fabs(xy[1]) <= CP_MAX_COORDINATE;
}

bool cp_value_ring(cp_span value, cp_polygons *polygons)
{
    cp_json json = cp_value_items(value);
    size_t count = 0;
    for (cp_point point; cp_json_item(&json, count); count++) {
        if (!read_point(&json, &point))
            return false;
        cp_polygons_add(polygons, point);
    }
    cp_polygons_close(polygons);
    return count > 0 && !polygons->failed;
}

/* ---- Sniffing ---- */

typedef struct {
    size_t index;
    bool more;
    bool lists_datasets; /* as a COCO file may too */
    cp_json_kind kind;
} sniffer;

/* Leaves the cursor within the list, unless that is empty. */
static bool first_item_has(cp_json *json, const char *const keys[4], sniffer *s)
{
    cp_span values[3] = {{"", 0}, {"", 0}, {"", 0}};
    s->more = !cp_json_item(json, 0);
    if (!s->more)
        cp_json_pick(json, keys, values);
    return values[0].length || values[1].length || values[2].length;
}

static void sniff_step(cp_json *json, void *context)
{
    sniffer *s = context;
    s->kind = CP_JSON_OTHER;
    if (s->index == 0 && cp_json_peek(json) == '[') {
        if (first_item_has(json, (const char *const[4]){"geometry"}, s))
            s->kind = CP_JSON_GEOJSON;
        s->more = false;
        return;
    }
    cp_span key;
    s->more = cp_json_member(json, s->index, &key);
    if (!s->more)
        return;
    char first = cp_json_peek(json);
    if (first == '[' &&
        (cp_span_is(key, "images") || cp_span_is(key, "annotations") || cp_span_is(key, "categories"))) {
        if (first_item_has(json, (const char *const[4]){"id", "file_name", "image_id"}, s))
            s->kind = CP_JSON_COCO;
    } else if ((first == '[' && cp_span_is(key, "shapes")) || cp_span_is(key, "imageData")) {
        s->kind = CP_JSON_LABELME;
    } else if ((first == '[' && cp_span_is(key, "features")) ||
               (first == '{' && cp_span_is(key, "geometry"))) {
        s->kind = CP_JSON_GEOJSON;
    } else {
        s->lists_datasets |= first == '[' && cp_span_is(key, "datasets");
        cp_json_skip(json);
    }
}

cp_json_kind cp_sniff_json(const char *path, bool *out_of_memory)
{
    if (!cp_is_file(path)) /* a pipe can be read only once */
        return CP_JSON_OTHER;
    cp_json_stream stream;
    sniffer s = {.more = true};
    cp_status status = cp_json_stream_open(&stream, path, NULL);
    for (; status == CP_OK && s.more && s.kind == CP_JSON_OTHER; s.index++)
        status = cp_json_stream_step(&stream, sniff_step, &s, NULL);
    cp_json_stream_close(&stream);
    *out_of_memory |= status == CP_ERROR_MEMORY;
    return s.kind == CP_JSON_OTHER && s.lists_datasets ? CP_JSON_CONCAT : s.kind;
}
