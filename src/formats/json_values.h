/* Picking values out of the JSON of LabelMe and GeoJSON, and telling those from COCO. A value is a span of
 * text that the cursor has checked, and an absent or null one is empty. */
#ifndef CP_FORMATS_JSON_VALUES_H
#define CP_FORMATS_JSON_VALUES_H

#include "base/json_cursor.h"
#include "coco/polygons.h"

/* Skips any value. If it is an object, gives the value of each of `keys`, a list ended by NULL. */
void cp_json_pick(cp_json *json, const char *const *keys, cp_span *values);
void cp_value_pick(cp_span object, const char *const *keys, cp_span *values);

/* A cursor for cp_json_item, which finds no items unless the value is a list. */
cp_json cp_value_items(cp_span value);

/* Puts a string or a number in `text` as UTF-8, and returns that. It is empty for anything else. */
const char *cp_value_text(cp_span value, cp_buffer *text);

/* NaN unless it is a number, quoted or not. */
double cp_value_number(cp_span value);

/* Adds a list of [x, y] as a ring. False if the value is anything else, or far outside any image. */
bool cp_value_ring(cp_span value, cp_polygons *polygons);

typedef enum { CP_JSON_OTHER, CP_JSON_COCO, CP_JSON_LABELME, CP_JSON_GEOJSON, CP_JSON_CONCAT } cp_json_kind;

/* Reads only as far as the first member that shows the kind. */
cp_json_kind cp_sniff_json(const char *path, bool *out_of_memory);

#endif
