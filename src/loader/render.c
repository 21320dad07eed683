#include "loader/render.h"

#include <string.h>

#include "image/colors.h"
#include "loader/bake.h"
#include "transforms/covers.h"
#include "transforms/warp.h"

static size_t carve(cp_renderer *renderer, const cp_worst_case *worst, void *block)
{
    cp_carver carver = {.base = block};
    size_t width = (size_t)worst->widest.width + CP_MOST_BLUR;
    renderer->workspace.raster_capacity = worst->raster_words;
    CP_CARVE(&carver, renderer->workspace.raster_words, worst->raster_words);
    CP_CARVE(&carver, renderer->workspace.cover_words, worst->raster_words);
    renderer->workspace.remap_capacity = worst->remap_words;
    CP_CARVE(&carver, renderer->workspace.remap_words, worst->remap_words);
    CP_CARVE(&carver, renderer->workspace.order, worst->room.instances);
    if (worst->covers)
        renderer->workspace.covers = cp_cover_index_carve(&carver, worst->room.instances, worst->target);
    CP_CARVE(&carver, renderer->blended, width * 3 + CP_ROW_SLACK);
    CP_CARVE(&carver, renderer->taps.starts, width);
    CP_CARVE(&carver, renderer->taps.weights, width);
    CP_CARVE(&carver, renderer->taps.picks, width);
    for (int c = 0; c < 3; c++)
        CP_CARVE(&carver, renderer->planes[c], width);
    CP_CARVE(&carver, renderer->floats, width);
    CP_CARVE(&carver, renderer->mask_words, cp_bitmap_words(worst->target.width, worst->target.height));
    renderer->picture_bytes = worst->picture_bytes;
    CP_CARVE(&carver, renderer->pictures, worst->picture_bytes);
    if (worst->has_clahe)
        renderer->clahe = cp_clahe_carve(&carver, width, cp_cpu_features());
    if (worst->has_jpeg)
        renderer->recompressor = cp_recompressor_carve(&carver, width);
    return carver.used;
}

size_t cp_renderer_bytes(const cp_worst_case *worst)
{
    return cp_size_add(cp_pages_size(carve(&(cp_renderer){0}, worst, NULL)),
                       cp_pages_size(worst->decoder_bytes));
}

cp_status cp_renderer_init(cp_renderer *renderer, const cp_pipeline *pipeline, const cp_worst_case *worst,
                           bool exact, cp_error *error)
{
    *renderer = (cp_renderer){
        .pipeline = pipeline, .kernels = cp_image_kernels_for(cp_cpu_features()), .exact = exact};
    renderer->block_bytes = carve(renderer, worst, NULL);
    renderer->block = cp_pages_alloc(renderer->block_bytes);
    renderer->decoder = cp_decoder_create(worst->decoder_bytes);
    if (!renderer->block || !renderer->decoder)
        return cp_fail_memory(error, "a thread's buffers");
    carve(renderer, worst, renderer->block);
    if (renderer->recompressor && !cp_recompressor_open(renderer->recompressor))
        return cp_fail_memory(error, "a thread's buffers");
    return CP_OK;
}

void cp_renderer_free(cp_renderer *renderer)
{
    cp_recompressor_close(renderer->recompressor);
    cp_pages_free(renderer->block, renderer->block_bytes);
    cp_decoder_free(renderer->decoder);
}

/* ---- Nodes. `map` takes a node's content to the target, and it paints all of its region. ---- */

static cp_status draw_content(cp_canvas canvas, const cp_node *node, cp_affine map, const cp_region *region);

static const cp_node *node_at(const cp_canvas *canvas, int index)
{
    return index == CP_NO_NODE ? NULL : &canvas->sample->nodes[index];
}

/* `map` takes the canvas that holds `part` to the target. */
static void find_region(cp_box part, cp_affine map, const cp_region *within, cp_region *region)
{
    cp_region_set(region, part);
    cp_region_move(region, map);
    cp_region_intersect(region, within);
}

static void find_child_region(const cp_node *child, cp_affine map, const cp_region *within, cp_region *region)
{
    if (child->spills)
        *region = *within;
    else
        find_region(cp_box_of_size(child->canvas), cp_affine_then(child->place, map), within, region);
}

static cp_status draw_child(cp_canvas canvas, const cp_node *child, cp_affine map, const cp_region *region)
{
    if (cp_rect_empty(cp_box_pixels(region->bounds)))
        return CP_OK;
    return draw_content(canvas, child, cp_affine_then(cp_affine_then(child->map, child->place), map), region);
}

static cp_status draw_placed(cp_canvas canvas, const cp_node *node, cp_affine map, const cp_region *region)
{
    const cp_node *first = node_at(&canvas, node->child);
    cp_region own;
    if (first)
        find_child_region(first, map, region, &own);
    cp_canvas_fill(&canvas, region, first ? &own : NULL, node->paint);
    for (const cp_node *child = first; child; child = node_at(&canvas, child->next)) {
        find_child_region(child, map, region, &own);
        CP_TRY(draw_child(canvas, child, map, &own));
    }
    return CP_OK;
}

/* Tiles overlap slightly, so that no rounding leaves a pixel between them. */
static cp_status draw_tiles(cp_canvas canvas, const cp_node *node, cp_affine map, const cp_region *region)
{
    const double overlap = 1e-5;
    const cp_node *child = node_at(&canvas, node->child);
    cp_region own = *region;
    cp_region_move(&own, cp_affine_inverse(map));
    cp_rect tiles = cp_tiles_within(node->border, child->canvas, own.bounds);
    for (int row = tiles.y1; row < tiles.y2; row++) {
        for (int column = tiles.x1; column < tiles.x2; column++) {
            cp_affine tile = cp_affine_then(cp_tile_map(node->border, child->canvas, column, row), map);
            cp_box part = cp_tile_part(node->border, child->canvas, column, row, true);
            find_region((cp_box){part.x1 - overlap, part.y1 - overlap, part.x2 + overlap, part.y2 + overlap},
                        tile, region, &own);
            CP_TRY(draw_child(canvas, child, tile, &own));
        }
    }
    return CP_OK;
}

/* Renders a child into an intermediate image, without the recolouring above it. */
static cp_status draw_apart(cp_canvas *canvas, const cp_node *child, cp_affine map, const cp_region *region,
                            cp_rect rect, cp_layout layout, cp_render_target *target)
{
    CP_TRY(cp_canvas_borrow(canvas, rect, layout, target));
    cp_canvas apart = *canvas;
    apart.target = target;
    apart.recoloring = NULL;
    return draw_child(apart, child, map, region);
}

static const uint8_t *plane_at(const cp_render_target *target, int channel, cp_rect row)
{
    return (const uint8_t *)target->pixels + cp_target_offset(target, channel, row.x1, row.y1);
}

static cp_status draw_blend(cp_canvas canvas, const cp_node *node, cp_affine map, const cp_region *region)
{
    const cp_node *first = node_at(&canvas, node->child);
    cp_rect all = cp_box_pixels(region->bounds);
    cp_render_target a, b;
    CP_TRY(draw_apart(&canvas, first, map, region, all, CP_NCHW, &a));
    CP_TRY(draw_apart(&canvas, node_at(&canvas, first->next), map, region, all, CP_NCHW, &b));
    for (int y = all.y1; y < all.y2; y++) {
        cp_rect row = cp_region_row(region, y);
        if (cp_rect_empty(row))
            continue;
        for (int c = 0; c < 3; c++)
            cp_average_bytes(plane_at(&a, c, row), plane_at(&b, c, row), canvas.renderer->planes[c],
                             cp_rect_width(row));
        cp_canvas_put_row(&canvas, row);
    }
    return CP_OK;
}

static cp_bitmap find_pasted(const cp_canvas *canvas, const cp_node *node, cp_affine map, cp_rect within)
{
    cp_sample *sample = canvas->sample;
    cp_bitmap pasted = cp_bitmap_clear(canvas->renderer->mask_words, within);
    for (const cp_instance *instance = sample->instances + node->first_instance;
         instance < sample->instances + node->end_instance; instance++) {
        if (!(instance->pasted_by & node->paste.bit))
            continue;
        cp_layer layer = cp_layer_of(sample, instance)[node->paste.layer_shift];
        layer.map = cp_affine_then(layer.map, map);
        cp_region_move(&layer.visible, map);
        cp_bitmap mask = cp_instance_draw_cover(sample, instance, &layer, within);
        cp_bitmap_paint(&pasted, &mask, true);
    }
    return pasted;
}

static cp_status draw_paste(cp_canvas canvas, const cp_node *node, cp_affine map, const cp_region *region)
{
    const cp_node *first = node_at(&canvas, node->child), *second = node_at(&canvas, first->next);
    CP_TRY(draw_child(canvas, first, map, region));
    cp_region own;
    find_child_region(second, map, region, &own);
    cp_rect all = cp_box_pixels(own.bounds);
    cp_render_target partner;
    CP_TRY(draw_apart(&canvas, second, map, &own, all, CP_NCHW, &partner));
    cp_bitmap pasted = find_pasted(&canvas, node, map, all);
    for (int y = all.y1; y < all.y2; y++) {
        cp_bitmap_keep_in_row(&pasted, y, cp_region_row(&own, y));
        for (int start, end = all.x1; cp_bitmap_next_in_row(&pasted, y, &start, &end);) {
            cp_rect run = {start, y, end, y + 1};
            for (int c = 0; c < 3; c++)
                memcpy(canvas.renderer->planes[c], plane_at(&partner, c, run), (size_t)(end - start));
            cp_canvas_put_row(&canvas, run);
        }
    }
    return CP_OK;
}

/* Gives the source a picture of its window. Only that, and what the filter reaches, is rendered. */
static cp_status bake(cp_canvas *canvas, const cp_node *node, cp_source *source)
{
    const cp_node *child = node_at(canvas, node->child);
    cp_rect wanted = cp_bake_wanted(node, source->window), needed = cp_bake_source(node, child, wanted);
    cp_region region;
    cp_region_set(&region, cp_box_clip(cp_box_of_rect(needed), cp_box_of_size(child->canvas)));
    cp_render_target plain;
    CP_TRY(draw_apart(canvas, child, CP_IDENTITY, &region, needed, CP_NHWC, &plain));
    cp_picture baked;
    CP_TRY(cp_bake(canvas, node, &plain, wanted, &baked));
    source->picture = cp_picture_view(&baked, cp_rect_shift(source->window, -wanted.x1, -wanted.y1));
    return CP_OK;
}

static cp_status draw_picture(cp_canvas canvas, const cp_node *node, cp_affine map, const cp_region *region)
{
    const cp_layer *layer = &canvas.sample->layers[node->layer];
    cp_source source = {.back = cp_affine_inverse(map), .taps = layer->taps, .nearest = layer->nearest};
    cp_source_find_window(&source, region);
    CP_TRY(bake(&canvas, node, &source));
    cp_source_draw(&canvas, &source, region);
    return CP_OK;
}

static cp_status draw_content(cp_canvas canvas, const cp_node *node, cp_affine map, const cp_region *region)
{
    switch (node->kind) {
    case CP_NODE_IMAGE:
        return cp_draw_image(canvas, &canvas.sample->layers[node->layer], map, region);
    case CP_NODE_PLACE:
        return draw_placed(canvas, node, map, region);
    case CP_NODE_RECOLOR:
        canvas.recoloring = &(cp_recoloring){node, canvas.recoloring};
        return draw_child(canvas, node_at(&canvas, node->child), map, region);
    case CP_NODE_TILE:
        return draw_tiles(canvas, node, map, region);
    case CP_NODE_BLEND:
        return draw_blend(canvas, node, map, region);
    case CP_NODE_PASTE:
        return draw_paste(canvas, node, map, region);
    case CP_NODE_REMAP:
        if (node->picture.remap.kind == CP_REMAP_HOLES)
            return draw_child(canvas, node_at(&canvas, node->child), map, region);
        return draw_picture(canvas, node, map, region);
    default:
        return draw_picture(canvas, node, map, region);
    }
}

/* ---- The whole ---- */

/* Paints out the erased instances, less whatever the labelled ones cover. */
static void erase(const cp_canvas *canvas)
{
    cp_sample *sample = canvas->sample;
    cp_bitmap erased = cp_bitmap_clear(canvas->renderer->mask_words, cp_sample_canvas(sample));
    for (int pass = 0; pass < 2; pass++) {
        cp_sample_begin_sweep(sample);
        for (int i = sample->instance_count - 1; i >= 0; i--) {
            if (sample->instances[i].state != (pass ? CP_LABELLED : CP_ERASED))
                continue;
            cp_bitmap bitmap = cp_instance_draw(sample, &sample->instances[i], erased.rect);
            cp_bitmap_paint(&erased, &bitmap, !pass);
        }
    }
    float rgb[3];
    cp_target_color(canvas, sample->eraser, rgb);
    for (int y = 0; y < sample->height; y++)
        for (int start, end = 0; cp_bitmap_next_in_row(&erased, y, &start, &end);)
            cp_target_fill(canvas->target, (cp_rect){start, y, end, y + 1}, rgb);
}

cp_status cp_render(cp_renderer *renderer, cp_sample *sample, const cp_render_target *target, cp_error *error)
{
    const float zeros[3] = {0};
    sample->workspace = &renderer->workspace;
    cp_canvas canvas = {.renderer = renderer, .sample = sample, .target = target, .error = error};
    cp_region all;
    cp_region_set(&all, cp_box_of_size(cp_sample_size(sample)));
    CP_TRY(draw_child(canvas, &sample->nodes[sample->root], CP_IDENTITY, &all));
    if (sample->counts.erased)
        erase(&canvas);
    cp_target_fill(target, (cp_rect){sample->width, 0, target->width, sample->height}, zeros);
    cp_target_fill(target, (cp_rect){0, sample->height, target->width, target->height}, zeros);
    return CP_OK;
}

cp_status cp_render_part(cp_renderer *renderer, cp_sample *sample, const cp_render_target *target,
                         cp_error *error)
{
    sample->workspace = &renderer->workspace;
    cp_region part;
    cp_region_set(&part,
                  (cp_box){target->x, target->y, target->x + target->width, target->y + target->height});
    return draw_child((cp_canvas){.renderer = renderer, .sample = sample, .target = target, .error = error},
                      &sample->nodes[sample->root], CP_IDENTITY, &part);
}
