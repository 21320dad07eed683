/* A FeatureCollection: in pixels, as QuPath imports it, or on the map if the image has a georeference. */
#include "base/json_write.h"
#include "model/outputs/image_result.h"

static cp_affine map_of(const cd_image_result *result)
{
    const cp_georeference *georeference = &result->calibration.georeference;
    return georeference->stated ? georeference->to_map : CP_IDENTITY;
}

static void put_coordinate(cp_buffer *text, double value)
{
    if (value == floor(value)) /* much quicker, and the usual case */
        cp_put_fixed(text, NULL, value);
    else
        cp_put_double(text, NULL, value);
}

/* RFC 7946 has a shell run anticlockwise with y upwards, and repeats its first point. */
static void put_ring(cp_buffer *text, cp_polygons *outline, size_t ring, cp_affine map)
{
    if (map.xx * map.yy < map.xy * map.yx)
        cp_ring_reverse(outline, ring);
    size_t start = cp_ring_start(outline, ring);
    size_t count = outline->ends[ring] - start;
    cp_put_open(text, NULL, '[');
    for (size_t i = 0; i <= count; i++) {
        cp_point point = cp_affine_apply(map, outline->points[start + (i < count ? i : 0)]);
        cp_put_open(text, NULL, '[');
        put_coordinate(text, point.x);
        put_coordinate(text, point.y);
        cp_put_close(text, ']');
    }
    cp_put_close(text, ']');
}

static size_t next_shell(const cp_polygons *outline, size_t shell)
{
    size_t ring = shell + 1;
    while (ring < outline->rings && cp_ring_area(outline, ring) < 0)
        ring++;
    return ring;
}

static void put_geometry(cp_buffer *text, cp_polygons *outline, cp_affine map)
{
    bool has_parts = next_shell(outline, 0) < outline->rings;
    cp_put_open(text, "geometry", '{');
    cp_put_string(text, "type", has_parts ? "MultiPolygon" : "Polygon");
    cp_put_open(text, "coordinates", '[');
    for (size_t ring = 0; ring < outline->rings;) {
        if (has_parts)
            cp_put_open(text, NULL, '[');
        for (size_t end = next_shell(outline, ring); ring < end; ring++)
            put_ring(text, outline, ring, map);
        if (has_parts)
            cp_put_close(text, ']');
    }
    cp_put_close(text, ']');
    cp_put_close(text, '}');
}

/* A GIS shows the plain members as fields. QuPath reads the nested ones. */
static void put_properties(cp_buffer *text, const cd_image_result *result, size_t index)
{
    const cp_found_object *object = &result->objects->items[index];
    const char *class_name = result->classes[object->label].name;
    uint8_t rgb[3];
    cp_class_color(object->label, rgb);
    cp_put_open(text, "properties", '{');
    cp_put_int(text, "object", (int64_t)index + 1);
    cp_put_string(text, "class", class_name);
    cp_put_float(text, "score", (float)object->score);
    cp_put_string(text, "objectType", "detection");

    cp_put_open(text, "classification", '{');
    cp_put_string(text, "name", class_name);
    cp_put_open(text, "color", '[');
    for (int c = 0; c < 3; c++)
        cp_put_int(text, NULL, rgb[c]);
    cp_put_close(text, ']');
    cp_put_close(text, '}');

    cp_put_open(text, "measurements", '{');
    cp_put_int(text, "object", (int64_t)index + 1);
    cp_put_float(text, "score", (float)object->score);
    cp_put_close(text, '}');
    cp_put_close(text, '}');
}

static cp_status put_feature(const void *context, size_t index, cd_object_scratch *scratch, cp_error *error)
{
    const cd_image_result *result = context;
    CP_TRY(cd_outline_visible(result->objects, index, scratch, error));
    cp_buffer *text = &scratch->text;
    cp_buffer_text(text, index ? ",\n" : "\n");
    cp_put_open(text, NULL, '{');
    cp_put_string(text, "type", "Feature");
    put_geometry(text, &scratch->outline, map_of(result));
    put_properties(text, result, index);
    cp_put_close(text, '}');
    return CP_OK;
}

static cp_status write_collection(const cd_image_result *result, const cp_output *output, cp_buffer *text,
                                  cp_error *error)
{
    int epsg = result->calibration.georeference.epsg;
    cp_put_open(text, NULL, '{');
    cp_put_string(text, "type", "FeatureCollection");
    if (epsg) /* RFC 7946 dropped this member, but GDAL reads it */
        cp_buffer_printf(
            text, ",\"crs\":{\"type\":\"name\",\"properties\":{\"name\":\"urn:ogc:def:crs:EPSG::%d\"}}",
            epsg);
    cp_put_open(text, "features", '[');
    CP_TRY(cd_flush_text(text, output, error));
    CP_TRY(cd_stream_objects(result->objects, put_feature, result, output, error));
    cp_buffer_text(text, "\n]");
    cp_put_string(text, "file_name", result->name);
    cp_put_string(text, "generator", CD_SIGNATURE);
    cp_buffer_text(text, "}\n");
    return cd_flush_text(text, output, error);
}

cp_status cd_write_geojson(const cd_image_result *result, const char *path, cp_error *error)
{
    cp_output output;
    CP_TRY(cp_output_open(&output, path, error));
    cp_buffer text = {0};
    cp_status status = write_collection(result, &output, &text, error);
    cp_buffer_free(&text);
    return cp_output_finish(&output, status, error);
}
