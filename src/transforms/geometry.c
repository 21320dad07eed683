/* Resizing, mirroring, cropping and padding a plan. */
#include "transforms/sample.h"

static bool is_unit(cp_affine map)
{
    return (cp_affine_is_straight(map) && fabs(map.xx) == 1 && fabs(map.yy) == 1) ||
           (cp_affine_swaps_axes(map) && fabs(map.xy) == 1 && fabs(map.yx) == 1);
}

static bool is_middle(double edge)
{
    return fabs(edge - cp_floor(edge) - 0.5) < 1e-6;
}

/* Mirrors and whole shifts move a mask's pixels unchanged, so its measure moves with it. That fails where a
 * mirror changes which way a tie falls: on a slanted shape, or on an edge of its layer that runs through
 * pixel centres. */
static bool moves_exactly(const cp_sample *sample, const cp_instance *instance, cp_affine by)
{
    const cp_layer *layer = cp_layer_of(sample, instance);
    cp_box seen = layer->visible.bounds;
    if (instance->nudged || instance->covered || layer->before || !cp_affine_is_straight(layer->map) ||
        layer->visible.count)
        return false;
    return (by.xx > 0 || !(is_middle(seen.x1) || is_middle(seen.x2))) &&
           (by.yy > 0 || !(is_middle(seen.y1) || is_middle(seen.y2)));
}

void cp_sample_move_labels(cp_sample *sample, cp_affine by)
{
    bool keeps_pixels =
        cp_affine_is_straight(by) && is_unit(by) && by.x0 == floor(by.x0) && by.y0 == floor(by.y0);
    sample->cover_index = NULL;
    for (cp_layer *layer = sample->layers; layer < sample->layers + sample->layer_count; layer++) {
        if (layer->frozen)
            continue;
        layer->map = cp_affine_then(layer->map, by);
        cp_region_move(&layer->visible, by);
    }
    for (cp_instance *instance = sample->instances; instance < sample->instances + sample->instance_count;
         instance++) {
        if (instance->state == CP_GONE)
            continue;
        instance->box = cp_affine_box(by, instance->box);
        instance->measured = instance->measured && keeps_pixels && moves_exactly(sample, instance, by);
        if (instance->measured) {
            cp_mask_measure *mask = &instance->mask;
            cp_point center = cp_affine_apply(by, (cp_point){mask->center_x, mask->center_y});
            *mask = (cp_mask_measure){mask->area, center.x, center.y,
                                      cp_box_cover(cp_affine_box(by, cp_box_of_rect(mask->extent)))};
            instance->kept.mirrored_x ^= by.xx < 0;
            instance->kept.mirrored_y ^= by.yy < 0;
        }
    }
}

static bool set_size(cp_sample *sample, cp_size size)
{
    if (CP_MIN(size.width, size.height) < 1 || CP_MAX(size.width, size.height) > CP_MAX_PLAN_SIDE)
        sample->fault = "a side of the sample would be below 1 or above 4000000 pixels";
    if (sample->fault)
        return false;
    sample->width = size.width;
    sample->height = size.height;
    return true;
}

void cp_sample_move(cp_sample *sample, cp_affine by, cp_size size)
{
    if (!set_size(sample, size))
        return;
    cp_node *root = &sample->nodes[sample->root];
    root->map = cp_affine_then(root->map, by);
    root->canvas = size;
    cp_sample_move_labels(sample, by);
}

void cp_sample_resize(cp_sample *sample, int width, int height)
{
    cp_affine by = {(double)width / sample->width, 0, 0, 0, (double)height / sample->height, 0};
    cp_sample_move(sample, by, (cp_size){width, height});
}

void cp_sample_set_nearest(cp_sample *sample, bool nearest)
{
    for (cp_layer *layer = sample->layers; layer < sample->layers + sample->layer_count; layer++)
        layer->nearest = layer->sealed ? layer->nearest : nearest;
}

void cp_sample_flip(cp_sample *sample, bool horizontal, bool vertical)
{
    cp_map by = {horizontal ? (cp_axis){-1, sample->width} : (cp_axis){1, 0},
                 vertical ? (cp_axis){-1, sample->height} : (cp_axis){1, 0}};
    cp_sample_move(sample, cp_affine_of(by), cp_sample_size(sample));
}

void cp_sample_clip_boxes(cp_sample *sample)
{
    for (cp_instance *instance = sample->instances; instance < sample->instances + sample->instance_count;
         instance++)
        instance->box = cp_box_clip(instance->box, cp_layer_of(sample, instance)->visible.bounds);
}

static bool box_shows(const cp_instance *instance, const cp_region *visible)
{
    cp_region box;
    cp_region_set(&box, instance->box);
    cp_region_intersect(&box, visible);
    return !cp_box_empty(box.bounds);
}

void cp_sample_crop_layers(cp_sample *sample)
{
    sample->cover_index = NULL;
    for (cp_layer *layer = sample->layers; layer < sample->layers + sample->layer_count; layer++)
        if (!layer->frozen)
            cp_region_crop(&layer->visible, cp_box_of_size(cp_sample_size(sample)));
}

void cp_sample_crop_labels(cp_sample *sample, bool clip_boxes)
{
    cp_rect canvas = cp_sample_canvas(sample);
    cp_sample_crop_layers(sample);
    cp_sample_take_instances(sample);
    for (cp_instance *instance = sample->instances; instance < sample->instances + sample->instance_count;
         instance++) {
        if (instance->state == CP_GONE)
            continue;
        const cp_region *visible = &cp_layer_of(sample, instance)->visible;
        instance->measured = instance->measured && cp_rect_contains(canvas, instance->mask.extent);
        if (instance->shaped ? cp_rect_empty(cp_instance_reach(sample, instance))
                             : !box_shows(instance, visible))
            cp_instance_lose(sample, instance);
        else if (clip_boxes)
            instance->box = cp_box_clip(instance->box, visible->bounds);
    }
    cp_sample_list_labelled(sample);
}

void cp_sample_crop_to(cp_sample *sample, cp_rect part, bool clip_boxes)
{
    cp_sample_move(sample, cp_affine_shift(-part.x1, -part.y1),
                   (cp_size){cp_rect_width(part), cp_rect_height(part)});
    cp_sample_crop_labels(sample, clip_boxes);
    /* A later resize must not sample past this crop. If the resize came first, it may read the pixels just
     * outside. */
    for (cp_layer *layer = sample->layers; layer < sample->layers + sample->layer_count; layer++)
        if (!layer->sealed && is_unit(layer->map) && !cp_box_empty(layer->visible.bounds))
            layer->taps = cp_rect_intersect(
                layer->taps,
                cp_box_cover(cp_affine_box(cp_affine_inverse(layer->map), layer->visible.bounds)));
}

void cp_sample_crop(cp_sample *sample, int x, int y, int width, int height)
{
    if (x < 0 || y < 0 || width < 1 || height < 1 || width > sample->width - x || height > sample->height - y)
        sample->fault = "a crop must lie within the sample";
    else
        cp_sample_crop_to(sample, (cp_rect){x, y, x + width, y + height}, true);
}

void cp_sample_pad_with(cp_sample *sample, cp_rect canvas, const float rgb[3])
{
    if (cp_rect_contains(cp_sample_canvas(sample), canvas))
        return;
    cp_node *padding = cp_sample_wrap(sample, CP_NODE_PLACE);
    if (!padding)
        return;
    padding->paint = (cp_paint){{rgb[0], rgb[1], rgb[2]}, sample->normalized};
    cp_sample_move(sample, cp_affine_shift(-canvas.x1, -canvas.y1),
                   (cp_size){cp_rect_width(canvas), cp_rect_height(canvas)});
}

void cp_sample_pad(cp_sample *sample, int left, int top, int right, int bottom, const uint8_t rgb[3])
{
    if (CP_MIN(CP_MIN(left, top), CP_MIN(right, bottom)) < 0 ||
        CP_MAX(CP_MAX(left, top), CP_MAX(right, bottom)) > CP_MAX_SIDE)
        sample->fault = "padding must be from 0 to 65500 pixels";
    else
        cp_sample_pad_with(sample, (cp_rect){-left, -top, sample->width + right, sample->height + bottom},
                           (float[]){rgb[0], rgb[1], rgb[2]});
}
