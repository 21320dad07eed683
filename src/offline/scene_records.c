/* The COCO records of a scene's tiles. */
#include "coco/polygon_export.h"
#include "offline/scene.h"
#include "transforms/keypoints.h"

/* The part of the tile that shows the image, in the scene's coordinates. */
static cp_box shown_part(const cp_layer *layer, cp_rect tile)
{
    return cp_box_clip(cp_box_of_rect(tile), layer->visible.bounds);
}

cp_status cp_scene_put_image(cp_scene *scene, cp_rect tile, const char *file_name, cp_buffer *out,
                             cp_error *error)
{
    static const char *const rewritten[] = {
        "id", "file_name", "width", "height", "source_image_id", "source_rect", "significant_bits", NULL};
    const cp_sample *sample = &scene->sample;
    cp_put_string(out, "file_name", file_name);
    cp_put_int(out, "width", cp_rect_width(tile));
    cp_put_int(out, "height", cp_rect_height(tile));
    cp_put_id(out, "source_image_id", sample->origin.dataset, sample->origin.image->id,
              sample->origin.image->id_quoted);
    cp_box source = cp_affine_box(cp_affine_inverse(sample->layers->map), shown_part(sample->layers, tile));
    cp_put_box(out, "source_rect",
               cp_box_clip(source, cp_box_of_rect(cp_image_canvas(sample->origin.image))));
    if (scene->picture.channel_bytes == 2) /* or a dark tile would be read brighter than its image */
        cp_put_int(out, "significant_bits", sample->origin.image->info.significant_bits);
    return cp_copy_members(&scene->records, sample->origin.image->record, rewritten, out, error);
}

/* Whether no step of a pipeline cut, covered or remapped it. */
static bool whole_in_scene(const cp_sample *sample, const cp_instance *instance)
{
    const cp_annotation *annotation = instance->annotation;
    cp_region seen = cp_layer_of(sample, instance)->visible;
    cp_region_move(&seen, cp_affine_inverse(cp_instance_map(instance, cp_layer_of(sample, instance)->map)));
    cp_rect whole = cp_annotation_reach(annotation);
    const double rounding = 1e-6;
    cp_box b = seen.bounds;
    return !instance->covered && !cp_layer_of(sample, instance)->before && whole.x1 > b.x1 - rounding &&
           whole.y1 > b.y1 - rounding && whole.x2 < b.x2 + rounding && whole.y2 < b.y2 + rounding &&
           (!seen.count || cp_region_holds(&seen, whole));
}

cp_status cp_scene_put_annotation(cp_scene *scene, cp_rect tile, size_t item, cp_buffer *out, cp_error *error)
{
    static const char *const rewritten[] = {"id",    "image_id",  "category_id",   "iscrowd",
                                            "bbox",  "area",      "segmentation",  "source_id",
                                            "whole", "keypoints", "num_keypoints", NULL};
    cp_sample *sample = &scene->sample;
    const cp_dataset *dataset = sample->origin.dataset;
    const cp_instance *instance = cp_scene_instance(scene, item);
    const cp_annotation *annotation = instance->annotation;
    const cp_category *category = &dataset->categories[annotation->label];
    bool whole = cp_rect_contains(tile, scene->tiling.items[item].whole) && whole_in_scene(sample, instance);
    const cp_layer *layer = cp_layer_of(sample, instance);
    cp_map into_tile = cp_map_shift(-tile.x1, -tile.y1);
    cp_affine map = cp_affine_then(cp_instance_map(instance, layer->map), cp_affine_of(into_tile));
    cp_box shown = cp_map_box(into_tile, shown_part(layer, tile)),
           box = cp_box_clip(cp_map_box(into_tile, instance->box), shown);

    cp_mask_measure mask = cp_patches_measure(sample, &scene->masks[item], tile);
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
    double stated_area = cp_source_area(&scene->records);
    if (whole && scene->untouched && stated_area > 0 && !annotation->repaired)
        cp_put_double(out, "area", stated_area);
    else
        cp_put_fixed(out, "area", mask.area ? (double)mask.area : cp_box_area(box));
    cp_keypoint keypoints[CP_MOST_KEYPOINTS];
    size_t keypoint_count = cp_instance_keypoints(sample, instance, keypoints);
    cp_keypoints_move(keypoints, keypoint_count, cp_affine_of(into_tile), shown);
    cp_put_keypoints(out, keypoints, keypoint_count);

    if (!instance->has_mask) {
        cp_put_raw(out, "segmentation", "[]");
    } else if (annotation->shape_kind == CP_SHAPE_POLYGONS && cp_affine_is_straight(map) &&
               !layer->visible.count && !layer->before && !instance->covered) {
        cp_put_polygons(out, cp_annotation_shape(dataset, annotation), cp_affine_axes(map),
                        whole ? NULL : &shown);
    } else {
        cp_bitmap bitmap = cp_instance_draw(sample, instance, mask.extent);
        cp_rle_from_edges(&scene->rle, &bitmap, tile, &scene->edges);
        cp_put_rle(out, &scene->rle, cp_rect_width(tile), cp_rect_height(tile));
    }
    return CP_OK;
}
