#include "loader/rotated_box.h"

#include "base/hull.h"
#include "loader/outline.h"
#include "transforms/remapped.h"

/* Returns how many there are; `points` may be NULL. */
static size_t list_vertices(cp_shape shape, cp_keyed *points)
{
    size_t count = 0;
    const uint8_t *code = shape.code;
    for (uint32_t parts = shape.kind == CP_SHAPE_POLYGONS ? cp_code_read(&code) : 0; parts--;) {
        cp_vertex_reader reader = cp_vertices_begin(code);
        for (; cp_vertices_next(&reader); count++)
            if (points)
                points[count] = cp_hull_point(reader.x, reader.y);
        code = reader.code;
    }
    return count;
}

size_t cp_most_hull_points(const cp_dataset *dataset, int height)
{
    size_t most = CP_MAX(4 * (size_t)height, CP_REGION_CORNERS);
    for (size_t i = 0; i < dataset->instance_count + dataset->crowd_count; i++) {
        size_t vertices =
            list_vertices(cp_annotation_shape(dataset, &dataset->annotations[dataset->grouped[i]]), NULL);
        most = CP_MAX(most, vertices);
    }
    return most;
}

void cp_hull_carve(cp_hull_scratch *scratch, cp_carver *carver, size_t points)
{
    CP_CARVE(carver, scratch->points, points);
    CP_CARVE(carver, scratch->hull,
             2 * points); /* the second side may hold points of the first for a while */
}

/* ---- An instance's hull. Each returns its size, or 0 if it does not apply. ---- */

static bool region_holds(const cp_region *region, const cp_point *points, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!cp_region_holds_point(region, points[i]))
            return false;
    return true;
}

/* `covered` only says that another instance comes near. */
static bool loses_pixels(cp_sample *sample, cp_instance *instance)
{
    if (!instance->covered)
        return false;
    const cp_instance saved = *instance;
    cp_bitmap left = cp_outline_pixels(sample, instance);
    int64_t area = cp_bitmap_measure(&left).area;
    instance->covered = instance->measured = false;
    cp_bitmap whole = cp_outline_pixels(sample, instance);
    *instance = saved;
    return area < cp_bitmap_measure(&whole).area;
}

static size_t hull_of_vertices(const cp_hull_scratch *scratch, cp_sample *sample, cp_instance *instance)
{
    const cp_layer *layer = cp_layer_of(sample, instance);
    if (layer->before)
        return 0;
    size_t count =
        list_vertices(cp_annotation_shape(sample->origin.dataset, instance->annotation), scratch->points);
    size_t size = cp_convex_hull(scratch->points, count, scratch->hull);
    cp_affine map = cp_instance_map(instance, layer->map);
    for (cp_point *p = scratch->hull; p < scratch->hull + size; p++)
        *p = cp_affine_apply(map, (cp_point){p->x / CP_VERTEX_UNITS, p->y / CP_VERTEX_UNITS});
    return size > 2 && region_holds(&layer->visible, scratch->hull, size) && !loses_pixels(sample, instance)
               ? size
               : 0;
}

static size_t hull_of_pixels(const cp_hull_scratch *scratch, cp_sample *sample, const cp_instance *instance)
{
    if (instance->annotation->shape_kind == CP_SHAPE_NONE)
        return 0;
    cp_bitmap pixels = cp_outline_pixels(sample, instance);
    size_t count = 0;
    for (int y = pixels.rect.y1; y < pixels.rect.y2; y++) {
        int left, right = pixels.rect.x1;
        if (!cp_bitmap_next_in_row(&pixels, y, &left, &right))
            continue;
        for (int start, end = right; cp_bitmap_next_in_row(&pixels, y, &start, &end);)
            right = end;
        for (int corner = 0; corner < 4; corner++)
            scratch->points[count++] = cp_hull_point(corner % 2 ? right : left, y + corner / 2);
    }
    return cp_convex_hull(scratch->points, count, scratch->hull);
}

/* After a remap: its four corners if they all show, and otherwise its upright box. */
static size_t hull_of_remapped_box(const cp_hull_scratch *scratch, const cp_layer *layer,
                                   const cp_instance *instance)
{
    cp_region box;
    cp_region_set(&box, cp_annotation_box(instance->annotation));
    int count = cp_region_corners(&box, scratch->hull), shown = 0;
    while (shown < count && cp_layer_place_point(layer, instance, &scratch->hull[shown]))
        shown++;
    if (shown == count) {
        for (int i = 0; i < count; i++)
            scratch->points[i] = cp_hull_point((int32_t)lrint(scratch->hull[i].x * CP_VERTEX_UNITS),
                                               (int32_t)lrint(scratch->hull[i].y * CP_VERTEX_UNITS));
        size_t size = cp_convex_hull(scratch->points, (size_t)count, scratch->hull);
        for (cp_point *p = scratch->hull; p < scratch->hull + size; p++)
            *p = (cp_point){.x = p->x / CP_VERTEX_UNITS, .y = p->y / CP_VERTEX_UNITS};
        if (size > 2)
            return size;
    }
    cp_region_set(&box, cp_box_clip(instance->box, layer->visible.bounds));
    return (size_t)cp_region_corners(&box, scratch->hull);
}

static size_t hull_of_box(const cp_hull_scratch *scratch, const cp_sample *sample,
                          const cp_instance *instance)
{
    const cp_layer *layer = cp_layer_of(sample, instance);
    if (layer->before)
        return hull_of_remapped_box(scratch, layer, instance);
    cp_region box;
    cp_region_set(&box, cp_annotation_box(instance->annotation));
    cp_region_move(&box, cp_instance_map(instance, layer->map));
    cp_region_intersect(&box, &layer->visible);
    if (cp_box_empty(box.bounds)) /* the upright box around a turned one can show when it does not */
        cp_region_set(&box, cp_box_clip(instance->box, layer->visible.bounds));
    return (size_t)cp_region_corners(&box, scratch->hull);
}

/* The float nearest to pi/2 lies beyond it, so the range ends one short of that. */
static float to_le90(double angle)
{
    const double rounding = 1e-9;
    const float most = nextafterf((float)(CP_PI / 2), 0),
                folded = (float)(angle - CP_PI * floor(angle / CP_PI + 0.5 + rounding));
    return CP_CLAMP(folded, -most, most) + 0;
}

void cp_rotated_box(const cp_hull_scratch *scratch, cp_sample *sample, cp_instance *instance, float box[5])
{
    size_t size = hull_of_vertices(scratch, sample, instance);
    if (!size)
        size = hull_of_pixels(scratch, sample, instance);
    if (!size)
        size = hull_of_box(scratch, sample, instance);
    cp_turned_box least = cp_least_rectangle(scratch->hull, size);
    cp_box e = least.extent;
    double u = (e.x1 + e.x2) / 2, v = (e.y1 + e.y2) / 2, length = e.x2 - e.x1, breadth = e.y2 - e.y1;
    box[0] = (float)(u * least.along.x - v * least.along.y);
    box[1] = (float)(u * least.along.y + v * least.along.x);
    box[2] = (float)fmax(length, breadth);
    box[3] = (float)fmin(length, breadth);
    box[4] = to_le90(atan2(least.along.y, least.along.x) + ((float)length < (float)breadth ? CP_PI / 2 : 0));
}
