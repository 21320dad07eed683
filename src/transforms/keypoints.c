#include "transforms/keypoints.h"

#include <string.h>

#include "transforms/remapped.h"

static size_t mirrored_index(const cp_dataset *dataset, const cp_category *category, size_t index,
                             size_t count)
{
    uint16_t other;
    if (index >= category->flip_count)
        return index;
    memcpy(&other, cp_dataset_text(dataset, category->flips) + index * sizeof other, sizeof other);
    return other < count ? other : index;
}

size_t cp_instance_keypoints(const cp_sample *sample, const cp_instance *instance, cp_keypoint *moved)
{
    const cp_dataset *dataset = sample->origin.dataset;
    const cp_category *category = &dataset->categories[instance->annotation->label];
    const cp_layer *layer = cp_layer_of(sample, instance);
    cp_affine map = cp_instance_map(instance, layer->map);
    bool mirrored = map.xx * map.yy < map.xy * map.yx;
    cp_keypoint *points;
    size_t count = cp_annotation_keypoints(dataset, instance->annotation, &points);
    for (size_t i = 0; i < count; i++) {
        cp_keypoint from = points[mirrored ? mirrored_index(dataset, category, i, count) : i];
        cp_point to = {.x = from.x, .y = from.y};
        bool shows = from.visibility > 0 && cp_layer_place_point(layer, instance, &to);
        moved[i] = shows ? (cp_keypoint){(float)to.x, (float)to.y, from.visibility} : (cp_keypoint){0};
    }
    return count;
}
