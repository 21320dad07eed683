#include "transforms/remapped.h"

#include "transforms/warp.h"

void cp_prepare_remap(cp_pipeline *pipeline)
{
    pipeline->remaps = true;
}

void cp_bound_remap(cp_bounds *bounds)
{
    bounds->room.layers = cp_size_mul(bounds->room.layers, 2);
    bounds->room.nodes = cp_size_add(bounds->room.nodes, 1);
    bounds->largest_remapped = cp_size_larger(bounds->largest_remapped, bounds->most);
    cp_bounds_widen(bounds, 2); /* a mask is taken as whole pixels, here and in the result */
}

/* ---- Planning ---- */

static void remap_layers(cp_sample *sample, const cp_remap *remap)
{
    int count = sample->layer_count;
    sample->cover_index = NULL;
    for (cp_layer *layer = sample->layers; layer < sample->layers + count; layer++) {
        if (layer->frozen || !layer->image)
            continue;
        if (!cp_sample_has_room(sample, (cp_room){.layers = 1}))
            return;
        cp_layer *before = &sample->layers[sample->layer_count++];
        *before = *layer;
        before->role = CP_LAYER_HELPER;
        before->frozen = before->sealed = true;
        layer->before = before;
        layer->remap = remap;
        if (remap->kind == CP_REMAP_HOLES)
            continue;
        layer->map = cp_affine_then(layer->map, remap->affine);
        cp_region_set(&layer->visible, cp_box_of_rect(cp_remap_reach(remap, layer->visible.bounds)));
    }
    for (int i = 0; i < sample->instance_count; i++) {
        sample->instances[i].measured = false;
        sample->instances[i].fitted = true; /* a mask's nearest pixels may lie just outside its box */
    }
}

static void remap_boxes(cp_sample *sample, const cp_remap *remap)
{
    for (int i = 0; i < sample->instance_count; i++) {
        cp_instance *instance = &sample->instances[i];
        if (instance->state == CP_GONE)
            continue;
        cp_instance_note_box_share(instance, cp_remap_seen(remap, instance->box));
        instance->box = cp_remap_box(remap, instance->box);
    }
}

void cp_sample_remap(cp_sample *sample, const cp_remap *remap, bool nearest)
{
    if (sample->fault)
        return;
    sample->width = remap->width;
    sample->height = remap->height;
    cp_node *node = cp_sample_bake(sample, CP_NODE_REMAP, (cp_filter){0});
    if (!node)
        return;
    node->picture.remap = *remap;
    node->picture.nearest = nearest;
    remap_layers(sample, &node->picture.remap);
    remap_boxes(sample, remap);
    cp_sample_crop_labels(sample, true);
}

void cp_sample_cut_holes(cp_sample *sample, const cp_rect *holes, int count, const float rgb[3])
{
    if (!count)
        return;
    cp_sample_paint_over(sample, holes, count, rgb);
    cp_node *node = cp_sample_wrap(sample, CP_NODE_REMAP);
    if (!node)
        return;
    node->picture.remap = (cp_remap){.kind = CP_REMAP_HOLES,
                                     .width = sample->width,
                                     .height = sample->height,
                                     .affine = CP_IDENTITY,
                                     .holes = {.patches = node - count, .count = count}};
    remap_layers(sample, &node->picture.remap);
}

/* ---- Mapping labels ---- */

/* From the output of the layer's last remap to the sample. */
static cp_affine map_since(const cp_layer *layer)
{
    return cp_affine_then(cp_affine_inverse(cp_affine_then(layer->before->map, layer->remap->affine)),
                          layer->map);
}

/* Just past the point, so that a tie falls the same way whatever the rounding of map_since. */
static int pixel_of(double position)
{
    return cp_floor(position + 1e-5);
}

cp_rect cp_remapped_reach(const cp_layer *layer, cp_rect before)
{
    cp_rect remapped = cp_remap_reach(layer->remap, cp_box_of_rect(before));
    if (cp_rect_empty(remapped))
        return remapped;
    cp_box moved =
        cp_box_clip(cp_affine_box(map_since(layer), cp_box_of_rect(remapped)), layer->visible.bounds);
    return cp_rect_intersect(cp_box_cover(moved), cp_box_pixels(layer->visible.bounds));
}

static void take_through(const cp_remap *remap, const cp_bitmap *from, const cp_bitmap *to)
{
    float xs[CP_REMAP_CHUNK], ys[CP_REMAP_CHUNK];
    unsigned width = (unsigned)cp_rect_width(from->rect), height = (unsigned)cp_rect_height(from->rect);
    for (int y = to->rect.y1; y < to->rect.y2; y++) {
        uint64_t *words = cp_bitmap_row(to, y);
        for (int x = to->rect.x1; x < to->rect.x2; x += CP_REMAP_CHUNK, words += CP_REMAP_CHUNK / 64) {
            int count = CP_MIN(CP_REMAP_CHUNK, to->rect.x2 - x);
            cp_remap_row(remap, x, y, count, xs, ys);
            for (int i = 0; i < count; i++) {
                unsigned column = (unsigned)((int)xs[i] - from->rect.x1),
                         row = (unsigned)((int)ys[i] - from->rect.y1);
                if (column < width && row < height)
                    words[i / 64] |= (from->words[row * from->row_words + column / 64] >> column % 64 & 1)
                                     << i % 64;
            }
        }
    }
}

static void take_nearest(cp_affine back, const cp_bitmap *from, const cp_bitmap *to)
{
    for (int y = to->rect.y1; y < to->rect.y2; y++) {
        for (int x = to->rect.x1; x < to->rect.x2; x++) {
            cp_point at = cp_affine_apply(back, (cp_point){.x = x + 0.5, .y = y + 0.5});
            int column = pixel_of(at.x), row = pixel_of(at.y);
            if (cp_box_holds(cp_box_of_rect(from->rect), column, row) && cp_bitmap_get(from, column, row))
                cp_bitmap_toggle(to, x, y);
        }
    }
}

static bool is_whole_shift(cp_affine map)
{
    const double rounding = 1e-9;
    double off = fabs(map.xx - 1) + fabs(map.yy - 1) + fabs(map.xy) + fabs(map.yx);
    return off + fabs(map.x0 - rint(map.x0)) + fabs(map.y0 - rint(map.y0)) < rounding;
}

cp_bitmap cp_remapped_bitmap(cp_sample *sample, const cp_layer *layer, const cp_bitmap *before,
                             cp_rect window, uint64_t *words)
{
    const cp_workspace *workspace = sample->workspace;
    cp_affine since = map_since(layer), back = cp_affine_inverse(since);
    cp_rect needed = cp_rect_intersect(cp_remap_reach(layer->remap, cp_box_of_rect(before->rect)),
                                       cp_box_cover(cp_affine_box(back, cp_box_of_rect(window))));
    if (cp_rect_empty(window) || cp_rect_empty(needed))
        return cp_bitmap_clear(words, (cp_rect){0});
    if (cp_bitmap_words(cp_rect_width(needed), cp_rect_height(needed)) > workspace->remap_capacity ||
        cp_bitmap_words(cp_rect_width(window), cp_rect_height(window)) > workspace->raster_capacity) {
        sample->fault = "an instance grew past the worst case that the transforms declare";
        return cp_bitmap_clear(words, (cp_rect){0});
    }
    cp_bitmap remapped = cp_bitmap_clear(workspace->remap_words, needed);
    take_through(layer->remap, before, &remapped);
    cp_bitmap bitmap = cp_bitmap_clear(words, window);
    if (is_whole_shift(since)) {
        remapped.rect = cp_rect_shift(needed, (int)lrint(since.x0), (int)lrint(since.y0));
        cp_bitmap_paint(&bitmap, &remapped, true);
    } else {
        take_nearest(back, &remapped, &bitmap);
    }
    for (int y = window.y1; layer->visible.count && y < window.y2; y++)
        cp_bitmap_keep_in_row(&bitmap, y, cp_region_row(&layer->visible, y));
    return bitmap;
}

bool cp_layer_place_point(const cp_layer *layer, const cp_instance *instance, cp_point *point)
{
    if (layer->before &&
        !(cp_layer_place_point(layer->before, instance, point) && cp_remap_point(layer->remap, point)))
        return false;
    *point =
        cp_affine_apply(layer->before ? map_since(layer) : cp_instance_map(instance, layer->map), *point);
    return cp_region_holds_point(&layer->visible, *point);
}

bool cp_layer_trace_point(const cp_layer *layer, cp_point *point)
{
    for (; layer->before; layer = layer->before) {
        cp_point at = cp_affine_apply(cp_affine_inverse(map_since(layer)), *point);
        int column = CP_CLAMP(pixel_of(at.x), 0, layer->remap->width - 1);
        int row = CP_CLAMP(pixel_of(at.y), 0, layer->remap->height - 1);
        float x, y;
        cp_remap_row(layer->remap, column, row, 1, &x, &y);
        cp_rect shown = cp_region_row(&layer->before->visible, (int)y);
        if ((int)x < shown.x1 || (int)x >= shown.x2)
            return false;
        *point = (cp_point){.x = (int)x + 0.5, .y = (int)y + 0.5};
    }
    *point = cp_affine_apply(cp_affine_inverse(layer->map), *point);
    return true;
}
