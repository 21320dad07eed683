#include "loader/rotated_box.h"

#include "loader/outline.h"
#include "transforms/remapped.h"

size_t cp_most_hull_points(const cp_dataset *dataset, int height, bool keep_angles)
{
    size_t most = CP_MAX(4 * (size_t)height, CP_REGION_CORNERS);
    for (size_t i = 0; i < dataset->instance_count + dataset->crowd_count; i++) {
        cp_shape shape = cp_annotation_shape(dataset, &dataset->annotations[dataset->grouped[i]]);
        size_t points = keep_angles || shape.kind == CP_SHAPE_POLYGONS ? cp_shape_hull_points(shape) : 0;
        most = CP_MAX(most, points);
    }
    return most;
}

void cp_hull_carve(cp_hull_scratch *scratch, cp_carver *carver, size_t points)
{
    CP_CARVE(carver, scratch->points, points);
    /* While the hull is built, its second chain may repeat points of the first. */
    CP_CARVE(carver, scratch->hull, 2 * points);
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

static void map_hull(cp_point *hull, size_t size, cp_affine map)
{
    for (cp_point *p = hull; p < hull + size; p++)
        *p = cp_affine_apply(map, *p);
}

static size_t hull_of_vertices(const cp_hull_scratch *scratch, cp_sample *sample, cp_instance *instance)
{
    const cp_layer *layer = cp_layer_of(sample, instance);
    if (layer->before || instance->annotation->shape_kind != CP_SHAPE_POLYGONS)
        return 0;
    size_t size = cp_shape_hull(scratch, cp_annotation_shape(sample->origin.dataset, instance->annotation));
    map_hull(scratch->hull, size, cp_instance_map(instance, layer->map));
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

void cp_drop_unseen_shapes(const cp_hull_scratch *scratch, cp_sample *sample)
{
    cp_sample_begin_sweep(sample);
    for (int i = sample->labelled_count - 1; i >= 0; i--) {
        cp_instance *instance = cp_sample_instance(sample, i);
        if (instance->shaped || instance->annotation->shape_kind == CP_SHAPE_NONE ||
            hull_of_vertices(scratch, sample, instance))
            continue;
        cp_bitmap pixels = cp_outline_pixels(sample, instance);
        if (!cp_bitmap_measure(&pixels).area)
            cp_instance_lose(sample, instance);
    }
    cp_sample_list_labelled(sample);
    sample->counts.instances = (uint64_t)sample->labelled_count;
}

/* ---- The rectangle ---- */

/* The hull is in the coordinates of the annotation. */
static bool layer_shows(const cp_layer *layer, const cp_instance *instance, const cp_point *hull, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        cp_point point = hull[i];
        if (!cp_layer_place_point(layer, instance, &point))
            return false;
    }
    return true;
}

/* If the sample cuts or covers the instance, this finds the least rectangle that it would have had. */
static bool find_uncut_rectangle(const cp_hull_scratch *scratch, cp_sample *sample, cp_instance *instance,
                                 cp_turned_box *uncut)
{
    const cp_layer *layer = cp_layer_of(sample, instance);
    size_t size = cp_shape_hull(scratch, cp_annotation_shape(sample->origin.dataset, instance->annotation));
    if (size < 3) {
        cp_region box;
        cp_region_set(&box, cp_annotation_box(instance->annotation));
        size = (size_t)cp_region_corners(&box, scratch->hull);
    }
    if (layer_shows(layer, instance, scratch->hull, size) && !loses_pixels(sample, instance))
        return false;
    map_hull(scratch->hull, size, cp_instance_map(instance, layer->map));
    *uncut = cp_least_rectangle(scratch->hull, size);
    return true;
}

/* For an instance that is not a whole polygon, whose vertices would give the rectangle. */
static cp_turned_box fit_to_what_shows(const cp_hull_scratch *scratch, cp_sample *sample,
                                       cp_instance *instance, bool keep_angles)
{
    cp_turned_box uncut = {0};
    bool keeps_angle = keep_angles && find_uncut_rectangle(scratch, sample, instance, &uncut);
    size_t size = hull_of_pixels(scratch, sample, instance);
    if (!size)
        size = hull_of_box(scratch, sample, instance);
    if (!keeps_angle)
        return cp_least_rectangle(scratch->hull, size);

    /* The corners of pixels jut out of a slanting side, and a part must not be wider than its whole. After a
     * remap, only the direction of the whole is near enough to the truth. */
    cp_turned_box part = cp_rectangle_along(scratch->hull, size, uncut.along);
    cp_box within = cp_box_clip(part.extent, uncut.extent);
    if (!cp_layer_of(sample, instance)->before && !cp_box_empty(within))
        part.extent = within;
    return part;
}

void cp_rotated_box(const cp_hull_scratch *scratch, cp_sample *sample, cp_instance *instance,
                    bool keep_angles, float box[5])
{
    size_t size = hull_of_vertices(scratch, sample, instance);
    cp_turned_box turned = size ? cp_least_rectangle(scratch->hull, size)
                                : fit_to_what_shows(scratch, sample, instance, keep_angles);
    cp_le90_of_turned(turned, box);
}
