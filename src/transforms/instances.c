/* A plan's instances: their pixels, and what becomes of them. */
#include <string.h>

#include "transforms/covers.h"
#include "transforms/remapped.h"

cp_affine cp_instance_map(const cp_instance *instance, cp_affine of_image)
{
    const float *n = instance->nudge;
    return instance->nudged ? cp_affine_then((cp_affine){n[0], -n[1], n[2], n[1], n[0], n[3]}, of_image)
                            : of_image;
}

/* ---- Pixels ---- */

static cp_rect shape_reach(const cp_instance *instance, const cp_layer *layer)
{
    if (layer->before)
        return cp_remapped_reach(layer, shape_reach(instance, layer->before));
    cp_box extent = cp_box_of_rect(cp_annotation_extent(instance->annotation));
    cp_box visible = layer->visible.bounds;
    cp_box bounds = cp_box_clip(cp_affine_box(cp_instance_map(instance, layer->map), extent), visible);
    return cp_box_empty(bounds) ? (cp_rect){0}
                                : cp_rect_intersect(cp_box_cover(bounds), cp_box_pixels(visible));
}

cp_rect cp_instance_reach(const cp_sample *sample, const cp_instance *instance)
{
    const cp_layer *layer = cp_layer_of(sample, instance);
    return instance->measured ? instance->mask.extent
           : instance->shaped ? shape_reach(instance, layer)
                              : cp_box_pixels(cp_box_clip(instance->box, layer->visible.bounds));
}

static bool covers_by_shape(const cp_instance *instance)
{
    return instance->shaped || instance->nudged;
}

/* Starts from the annotation's box, because the box of a removed instance is no longer updated. */
static void find_cover_box(const cp_instance *instance, const cp_layer *layer, cp_region *box)
{
    cp_region_set(box, cp_annotation_box(instance->annotation));
    cp_region_move(box, layer->map);
    cp_region_intersect(box, &layer->visible);
}

cp_rect cp_instance_cover_reach(const cp_instance *instance, const cp_layer *layer)
{
    if (covers_by_shape(instance))
        return shape_reach(instance, layer);
    if (layer->before)
        return cp_remapped_reach(layer, cp_instance_cover_reach(instance, layer->before));
    cp_region box;
    find_cover_box(instance, layer, &box);
    return cp_box_pixels(box.bounds);
}

/* Without an instance, it draws the whole region. */
static cp_bitmap draw(cp_sample *sample, const cp_instance *instance, cp_affine map, const cp_region *region,
                      cp_rect window, uint64_t *words)
{
    const cp_annotation *annotation = instance ? instance->annotation : NULL;
    cp_rect extent = annotation ? cp_annotation_extent(annotation) : (cp_rect){0};
    bool is_turned_whole = annotation && annotation->shape_kind == CP_SHAPE_RUNS;
    if (cp_affine_raster_words(map, is_turned_whole ? extent : (cp_rect){0}, window) >
        sample->workspace->raster_capacity) {
        sample->fault = "an instance grew past the worst case that the transforms declare";
        return cp_bitmap_clear(words, (cp_rect){0});
    }
    cp_bitmap bitmap;
    if (annotation) {
        bitmap = cp_rasterize_affine(cp_annotation_shape(sample->origin.dataset, annotation), extent, map,
                                     window, words);
    } else {
        bitmap = cp_bitmap_clear(words, window);
        cp_bitmap_fill_all(&bitmap);
    }
    if (region->count && !cp_rect_empty(window) && !cp_region_holds(region, window))
        for (int y = window.y1; y < window.y2; y++)
            cp_bitmap_keep_in_row(&bitmap, y, cp_region_row(region, y));
    return bitmap;
}

cp_bitmap cp_instance_draw_cover_in(cp_sample *sample, const cp_instance *instance, const cp_layer *layer,
                                    cp_rect window, uint64_t *words)
{
    window = cp_rect_intersect(window, cp_instance_cover_reach(instance, layer));
    if (layer->before && !cp_rect_empty(window)) {
        cp_rect all = cp_box_cover(layer->before->visible.bounds);
        cp_bitmap before = cp_instance_draw_cover_in(sample, instance, layer->before, all, words);
        return cp_remapped_bitmap(sample, layer, &before, window, words);
    }
    if (layer->before)
        return cp_bitmap_clear(words, window);
    if (covers_by_shape(instance))
        return draw(sample, instance, cp_instance_map(instance, layer->map), &layer->visible, window, words);
    cp_region box;
    find_cover_box(instance, layer, &box);
    return draw(sample, NULL, CP_IDENTITY, &box, window, words);
}

cp_bitmap cp_instance_draw_cover(cp_sample *sample, const cp_instance *instance, const cp_layer *layer,
                                 cp_rect window)
{
    return cp_instance_draw_cover_in(sample, instance, layer, window, sample->workspace->raster_words);
}

cp_bitmap cp_instance_draw(cp_sample *sample, const cp_instance *instance, cp_rect window)
{
    if (instance->measured && instance->kept.words && cp_rect_contains(window, instance->mask.extent))
        return cp_restore_mask(instance->kept, instance->mask.extent, sample->workspace->raster_words);
    const cp_layer *layer = cp_layer_of(sample, instance);
    window = cp_rect_intersect(window, cp_instance_reach(sample, instance));
    uint64_t *words = sample->workspace->raster_words;
    cp_bitmap bitmap;
    if (!instance->shaped)
        bitmap = draw(sample, NULL, CP_IDENTITY, &layer->visible, window, words);
    else if (layer->before)
        bitmap = cp_instance_draw_cover(sample, instance, layer, window);
    else
        bitmap =
            draw(sample, instance, cp_instance_map(instance, layer->map), &layer->visible, window, words);
    if (instance->covered)
        cp_cut_out_covers(sample, (int)(instance - sample->instances), &bitmap);
    return bitmap;
}

void cp_instance_measure(cp_sample *sample, cp_instance *instance)
{
    if (instance->measured)
        return;
    cp_bitmap bitmap = cp_instance_draw(sample, instance, cp_sample_canvas(sample));
    instance->mask = cp_bitmap_measure(&bitmap);
    instance->measured = true;
    /* A partner in a mix is mostly resized afterwards, so its masks would only take up the room. */
    cp_mask_store *store = sample->until || !instance->shaped ? NULL : sample->workspace->kept;
    instance->kept = cp_keep_mask(store, &bitmap, instance->mask.extent);
}

/* ---- Dropping instances ---- */

void cp_instance_lose(cp_sample *sample, cp_instance *instance)
{
    sample->counts.unseen += instance->state == CP_LABELLED;
    instance->state = CP_GONE;
}

void cp_sample_list_labelled(cp_sample *sample)
{
    sample->labelled_count = 0;
    for (int i = 0; i < sample->instance_count; i++)
        if (sample->instances[i].state == CP_LABELLED)
            sample->labelled[sample->labelled_count++] = (uint32_t)i;
}

/* A sliver that was too thin to cover a pixel when the box was fitted may cover some now. */
static void widen_to_mask(cp_instance *instance)
{
    cp_box *box = &instance->box;
    cp_rect extent = instance->mask.extent;
    *box = (cp_box){
        extent.x1 + 0.5 < box->x1 ? extent.x1 : box->x1, extent.y1 + 0.5 < box->y1 ? extent.y1 : box->y1,
        extent.x2 - 0.5 > box->x2 ? extent.x2 : box->x2, extent.y2 - 0.5 > box->y2 ? extent.y2 : box->y2};
}

void cp_sample_drop_unseen(cp_sample *sample)
{
    cp_sample_begin_sweep(sample);
    for (int i = sample->labelled_count - 1; i >= 0; i--) {
        cp_instance *instance = cp_sample_instance(sample, i);
        if (!instance->shaped)
            continue;
        cp_instance_measure(sample, instance);
        if (!instance->mask.area)
            cp_instance_lose(sample, instance);
        else if (cp_box_empty(instance->box)) /* the file's box did not hold all of the mask */
            instance->box = cp_box_of_rect(instance->mask.extent);
        else if (instance->fitted)
            widen_to_mask(instance);
    }
    cp_sample_list_labelled(sample);
}

void cp_sample_fit_boxes(cp_sample *sample)
{
    cp_sample_drop_unseen(sample);
    for (int i = 0; i < sample->labelled_count; i++) {
        cp_instance *instance = cp_sample_instance(sample, i);
        if (instance->shaped)
            instance->box = cp_box_of_rect(instance->mask.extent);
        instance->fitted = true;
    }
}

void cp_sample_drop(cp_sample *sample, int instance, cp_fate fate)
{
    if (instance < 0 || instance >= sample->labelled_count) {
        sample->fault = "an instance number is out of range";
        return;
    }
    cp_instance *dropped = cp_sample_instance(sample, instance);
    if (dropped->state != CP_LABELLED)
        return;
    if (fate == CP_FATE_BOX) {
        dropped->has_mask = false;
    } else if (fate == CP_FATE_ERASE) {
        dropped->state = CP_ERASED;
        memcpy(sample->eraser, sample->fresh_eraser, sizeof sample->eraser);
        sample->counts.erased++;
    } else if (fate == CP_FATE_BACKGROUND) {
        dropped->state = CP_GONE;
        sample->counts.background++;
    } else {
        dropped->state = CP_IGNORED;
        sample->counts.ignored++;
    }
}

int cp_sample_instance_count(const cp_sample *sample)
{
    return sample->labelled_count;
}

int cp_sample_label(const cp_sample *sample, int instance)
{
    if (instance < 0 || instance >= sample->labelled_count)
        return -1;
    return (int)cp_sample_instance(sample, instance)->annotation->label;
}

void cp_sample_box(const cp_sample *sample, int instance, float box[4])
{
    cp_box found =
        cp_sample_label(sample, instance) < 0 ? (cp_box){0} : cp_sample_instance(sample, instance)->box;
    memcpy(box, (float[]){(float)found.x1, (float)found.y1, (float)found.x2, (float)found.y2},
           4 * sizeof *box);
}
