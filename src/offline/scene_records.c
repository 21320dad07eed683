/* The COCO records of a scene's tiles. */
#include "coco/polygon_export.h"
#include "offline/scene.h"

/* The part of the tile that shows the image, in the scene's coordinates. */
static cp_box shown_part(const cp_sample *sample, cp_rect tile)
{
    return cp_box_clip(cp_box_of_rect(tile), sample->visible);
}

cp_status cp_scene_put_image(cp_scene *scene, cp_rect tile, const char *file_name, cp_buffer *out,
                             cp_error *error)
{
    static const char *const rewritten[] = {"id",          "file_name", "width", "height", "source_image_id",
                                            "source_rect", NULL};
    const cp_sample *sample = &scene->sample;
    cp_put_string(out, "file_name", file_name);
    cp_put_int(out, "width", cp_rect_width(tile));
    cp_put_int(out, "height", cp_rect_height(tile));
    cp_put_id(out, "source_image_id", sample->dataset, sample->image->id, sample->image->id_quoted);
    cp_put_box(out, "source_rect", cp_map_box(cp_map_inverse(sample->map), shown_part(sample, tile)));
    return cp_copy_members(&scene->records, sample->image->record, rewritten, out, error);
}

/* Points outside the tile become unlabelled. */
static void put_keypoints(cp_buffer *out, cp_span points, cp_map map, cp_box shown)
{
    cp_json json = {.at = points.start};
    double point[3];
    int labelled = 0;
    cp_put_open(out, "keypoints", '[');
    for (size_t i = 0; cp_json_item(&json, i); i++) {
        point[i % 3] = cp_json_number(&json);
        if (i % 3 < 2)
            continue;
        double x = cp_axis_apply(map.x, point[0]), y = cp_axis_apply(map.y, point[1]);
        bool kept = point[2] > 0 && x >= shown.x1 && x <= shown.x2 && y >= shown.y1 && y <= shown.y2;
        labelled += kept;
        cp_put_fixed(out, NULL, kept ? x : 0);
        cp_put_fixed(out, NULL, kept ? y : 0);
        cp_put_fixed(out, NULL, kept ? point[2] : 0);
    }
    cp_put_close(out, ']');
    cp_put_int(out, "num_keypoints", labelled);
}

/* Whether no step of a pipeline cut it. */
static bool whole_in_scene(const cp_sample *sample, const cp_annotation *annotation)
{
    const double rounding = 1e-6;
    cp_box seen = cp_map_box(cp_map_inverse(sample->map), sample->visible);
    cp_rect whole =
        cp_rect_union(cp_annotation_extent(annotation), cp_box_cover(cp_annotation_box(annotation)));
    return whole.x1 > seen.x1 - rounding && whole.y1 > seen.y1 - rounding && whole.x2 < seen.x2 + rounding &&
           whole.y2 < seen.y2 + rounding;
}

cp_status cp_scene_put_annotation(cp_scene *scene, cp_rect tile, size_t item, cp_buffer *out, cp_error *error)
{
    static const char *const rewritten[] = {"id",    "image_id",  "category_id",   "iscrowd",
                                            "bbox",  "area",      "segmentation",  "source_id",
                                            "whole", "keypoints", "num_keypoints", NULL};
    cp_sample *sample = &scene->sample;
    const cp_dataset *dataset = sample->dataset;
    const cp_instance *instance = cp_scene_instance(scene, item);
    const cp_annotation *annotation = instance->annotation;
    const cp_category *category = &dataset->categories[annotation->label];
    bool whole =
        cp_rect_contains(tile, scene->tiling.items[item].whole) && whole_in_scene(sample, annotation);
    cp_map into_tile = cp_map_shift(-tile.x1, -tile.y1), map = cp_map_then(sample->map, into_tile);
    cp_box shown = cp_map_box(into_tile, shown_part(sample, tile)),
           box = cp_box_clip(cp_map_box(into_tile, instance->box), shown);

    cp_bitmap bitmap = cp_instance_draw(sample, instance, tile);
    cp_mask_measure mask = instance->shaped ? cp_bitmap_measure(&bitmap) : (cp_mask_measure){0};
    if (mask.area && !whole)
        box = cp_map_box(into_tile, cp_box_of_rect(mask.extent));

    cp_put_id(out, "category_id", dataset, category->id, category->id_quoted);
    cp_put_int(out, "iscrowd", instance->state == CP_IGNORED);
    cp_put_id(out, "source_id", dataset, annotation->id, annotation->id_quoted);
    cp_put_bool(out, "whole", whole);
    cp_put_box(out, "bbox", box);
    CP_TRY(cp_copy_members(&scene->records,
                           (cp_file_span){annotation->record_offset, annotation->record_length}, rewritten,
                           out, error));
    double stated_area = cp_json_number(&(cp_json){.at = cp_source_member(&scene->records, "area").start});
    if (whole && scene->untouched && stated_area > 0 && isfinite(stated_area))
        cp_put_double(out, "area", stated_area);
    else
        cp_put_fixed(out, "area", mask.area ? (double)mask.area : cp_box_area(box));
    if (strstr(cp_buffer_string(&scene->records.text), "\"keypoints\"") &&
        *cp_source_member(&scene->records, "keypoints").start == '[')
        put_keypoints(out, cp_source_member(&scene->records, "keypoints"), map, shown);

    if (!instance->has_mask) {
        cp_put_raw(out, "segmentation", "[]");
    } else if (annotation->shape_kind == CP_SHAPE_POLYGONS) {
        cp_put_polygons(out, cp_annotation_shape(dataset, annotation), map, whole ? NULL : &shown);
    } else {
        cp_rle_from_bitmap(&scene->rle, &bitmap, tile);
        cp_put_rle(out, &scene->rle, cp_rect_width(tile), cp_rect_height(tile));
    }
    return CP_OK;
}
