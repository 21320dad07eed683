/* GeoJSON in pixels, as QuPath exports it: a file for each image. A slide's file may hold millions of
 * features, so they are read one at a time. */
#include "base/json_stream.h"
#include "formats/json_values.h"
#include "formats/label_file.h"
#include "formats/pairing.h"

static bool is_json(const char *path)
{
    return cp_has_ending(path, ".geojson") || cp_has_ending(path, ".json");
}

static bool is_file(const char *path, bool *out_of_memory)
{
    return cp_has_ending(path, ".geojson") || cp_sniff_json(path, out_of_memory) == CP_JSON_GEOJSON;
}

static bool is_in_folder(cp_folder *folder)
{
    return cp_folder_has(folder, "", is_json, is_file);
}

static cp_status list(cp_import *import, cp_error *error)
{
    return cp_pair_loose_files(import, (cp_pairing){.is_label = is_json}, error);
}

enum { GEOMETRY, PROPERTIES, FEATURE_MEMBERS };

typedef struct {
    cp_label_file *file;
    cp_json_stream stream;

    /* What the last step was given, and what it found. */
    size_t index;
    bool more, at_features;
    cp_span feature[FEATURE_MEMBERS];

    bool has_detections;
    bool takes_annotations; /* in the second pass, the unclassified ones */
    size_t annotations_left, regions;
    bool fits_image; /* some object covers a pixel of it */
} reader;

/* ---- A feature ---- */

/* An outer ring and its holes. They wind against it, so that the area comes out right. */
static bool add_polygon(cp_span rings, cp_polygons *polygons)
{
    size_t first = polygons->rings;
    cp_json json = cp_value_items(rings);
    for (size_t i = 0; cp_json_item(&json, i); i++) {
        if (!cp_value_ring(cp_json_skip(&json), polygons))
            return false;
        size_t ring = polygons->rings - 1;
        if (i && (cp_ring_area(polygons, ring) > 0) == (cp_ring_area(polygons, first) > 0))
            cp_ring_reverse(polygons, ring);
    }
    cp_polygons_join(polygons, first);
    return true;
}

/* Points and lines add nothing. */
static bool add_geometry(cp_span geometry, cp_polygons *polygons)
{
    enum { TYPE, COORDINATES, GEOMETRIES };
    cp_span members[3];
    cp_value_pick(geometry, (const char *const[]){"type", "coordinates", "geometries", NULL}, members);
    if (cp_span_is(members[TYPE], "\"Polygon\""))
        return add_polygon(members[COORDINATES], polygons);
    bool is_multiple = cp_span_is(members[TYPE], "\"MultiPolygon\"");
    cp_json parts = cp_value_items(members[is_multiple ? COORDINATES : GEOMETRIES]);
    for (size_t i = 0; cp_json_item(&parts, i); i++) {
        cp_span part = cp_json_skip(&parts);
        if (!(is_multiple ? add_polygon(part, polygons) : add_geometry(part, polygons)))
            return false;
    }
    return true;
}

/* QuPath's is a name, or the names of a derived class, which it shows as "Tumor: Positive". */
static void read_classification(cp_span classification, cp_buffer *name)
{
    cp_span members[2];
    cp_value_pick(classification, (const char *const[]){"name", "names", NULL}, members);
    cp_value_text(members[0].length ? members[0] : classification, name);
    cp_buffer part = {0};
    cp_json names = cp_value_items(members[1]);
    for (size_t i = 0; !members[0].length && cp_json_item(&names, i); i++)
        cp_buffer_printf(name, "%s%s", i ? ": " : "", cp_value_text(cp_json_skip(&names), &part));
    name->failed |= part.failed;
    cp_buffer_free(&part);
}

/* Puts the class in `name`, and returns QuPath's type of object, if it has one. */
static cp_span read_properties(cp_span properties, cp_buffer *name)
{
    enum { TYPE, OLD_TYPE, CLASSIFICATION, FIRST_PLAIN, NAME = FIRST_PLAIN + 3, MEMBERS };
    static const char *const keys[] = {"objectType", "object_type", "classification", "class",
                                       "label",      "category",    "name",           NULL};
    cp_span members[MEMBERS];
    cp_value_pick(properties, keys, members);
    cp_span type = members[TYPE].length ? members[TYPE] : members[OLD_TYPE];
    read_classification(members[CLASSIFICATION], name);

    /* In QuPath, a name is that of the one object. */
    for (int i = FIRST_PLAIN; i < (type.length ? NAME : MEMBERS) && !name->length; i++)
        cp_value_text(members[i], name);
    return type;
}

static void add_feature(reader *r, uint32_t number, const char *name)
{
    cp_label_file *file = r->file;
    cp_polygons_clear(&file->polygons);
    if (!add_geometry(r->feature[GEOMETRY], &file->polygons)) {
        cp_label_file_skip(file, number, CP_PROBLEM_BAD_MASK, "export it in pixels, without a map projection",
                           "its coordinates are not pairs of numbers within a million pixels");
        return;
    }
    if (!file->polygons.rings) {
        cp_label_file_skip(file, number, CP_PROBLEM_EMPTY_OBJECT, "outline the object",
                           "it is no polygon, and has no area");
        return;
    }
    cp_box shown = cp_box_clip(cp_polygons_bounds(&file->polygons),
                               (cp_box){0, 0, file->image.width, file->image.height});
    r->fits_image |= cp_box_area(shown) >= 1;

    /* QuPath leaves classes that end with a star, such as Ignore*, out of its measurements. */
    bool ignore = cp_has_ending(name, "*");
    cp_label_file_add(file, &(cp_label){.number = number,
                                        .class_name = ignore ? NULL : name,
                                        .ignore = ignore,
                                        .polygons = &file->polygons});
}

/* An unclassified annotation is an object, unless it is the region in which cells were detected. That shows
 * only at the end of the file, so such annotations wait for a second pass. */
static void read_feature(reader *r, uint32_t number)
{
    cp_span type = read_properties(r->feature[PROPERTIES], &r->file->name);
    const char *name = cp_buffer_string(&r->file->name);
    bool waits = !*name && cp_span_is(type, "\"annotation\"");
    r->has_detections |= cp_span_is(type, "\"detection\"") || cp_span_is(type, "\"cell\"");
    if (waits != r->takes_annotations)
        r->annotations_left += waits;
    else if (strcmp(name, "Region*") == 0)
        r->regions++;
    else
        add_feature(r, number, name);
}

/* ---- The file ---- */

static void feature_step(cp_json *json, void *context)
{
    reader *r = context;
    cp_json_pick(json, (const char *const[]){"geometry", "properties", NULL}, r->feature);
}

static void item_step(cp_json *json, void *context)
{
    reader *r = context;
    r->more = cp_json_item(json, r->index);
    if (r->more)
        feature_step(json, r);
}

static void member_step(cp_json *json, void *context)
{
    reader *r = context;
    cp_span key;
    r->more = cp_json_member(json, r->index, &key);
    r->at_features = r->more && cp_span_is(key, "features");
    if (r->more && !r->at_features)
        cp_json_skip(json);
}

static cp_status read_list(reader *r, cp_error *error)
{
    for (r->index = 0;; r->index++) {
        CP_TRY(cp_json_stream_step(&r->stream, item_step, r, error));
        if (!r->more)
            return CP_OK;
        read_feature(r, (uint32_t)r->index + 1);
        CP_TRY(cp_progress_poll(r->file->import->draft->request->progress, error));
    }
}

/* A list of features, a FeatureCollection, or one Feature. */
static cp_status read_stream(reader *r, cp_error *error)
{
    char first;
    CP_TRY(cp_json_stream_peek(&r->stream, &first, error));
    if (first == '[')
        return read_list(r, error);
    r->more = true;
    r->at_features = false;
    for (r->index = 0; r->more && !r->at_features; r->index++)
        CP_TRY(cp_json_stream_step(&r->stream, member_step, r, error));
    if (r->at_features)
        return read_list(r, error);
    cp_json_stream_close(&r->stream);
    CP_TRY(cp_json_stream_open(&r->stream, r->file->path, error));
    CP_TRY(cp_json_stream_step(&r->stream, feature_step, r, error));
    if (!r->feature[GEOMETRY].length)
        return cp_fail(error, CP_ERROR_DATA, "%s: it has no \"features\"; export it as a FeatureCollection",
                       r->file->path);
    read_feature(r, 1);
    return CP_OK;
}

static cp_status read_features(reader *r, cp_error *error)
{
    cp_status status = cp_json_stream_open(&r->stream, r->file->path, error);
    if (status == CP_OK)
        status = read_stream(r, error);
    cp_json_stream_close(&r->stream);
    return status;
}

static cp_status read_file(cp_label_file *file, cp_error *error)
{
    bool out_of_memory = false;
    file->item->is_other = !is_file(file->path, &out_of_memory);
    if (file->item->is_other)
        return out_of_memory ? cp_fail_memory(error, file->path) : CP_OK;
    CP_TRY(cp_label_file_probe(file, error));
    reader r = {.file = file};
    CP_TRY(read_features(&r, error));
    r.takes_annotations = r.annotations_left && !r.has_detections;
    if (r.takes_annotations)
        CP_TRY(read_features(&r, error));
    else
        r.regions += r.annotations_left;
    if (file->object_count && !r.fits_image)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: no feature covers a pixel of its image, as with a map's degrees or metres; "
                       "export it in pixels",
                       file->path);
    if (r.regions)
        cp_problem_add(&file->item->notes, CP_NOTE_REGION, file->path, NULL,
                       "annotations that only mark where cells were sought are left out (%zu here)",
                       r.regions);
    return CP_OK;
}

const cp_label_format cp_geojson_format = {
    .name = "geojson",
    .unit = "feature",
    .is_in_folder = is_in_folder,
    .is_file = is_file,
    .list = list,
    .read = read_file,
};
