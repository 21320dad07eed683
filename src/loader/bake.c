#include "loader/bake.h"

#include "image/sample_points.h"

static cp_rect whole_picture(const cp_node *node)
{
    return (cp_rect){.x2 = node->picture.size.width, .y2 = node->picture.size.height};
}

cp_rect cp_bake_wanted(const cp_node *node, cp_rect window)
{
    bool needs_all = node->kind == CP_NODE_NUDGE ||
                     (node->kind == CP_NODE_FILTER && cp_filter_needs_all(node->picture.filter));
    return needs_all ? whole_picture(node) : window;
}

cp_rect cp_bake_source(const cp_node *node, const cp_node *child, cp_rect wanted)
{
    if (node->kind == CP_NODE_REMAP)
        return (cp_rect){.x2 = child->canvas.width, .y2 = child->canvas.height};
    int reach = node->picture.filter.side / 2;
    return (cp_rect){
        .x1 = wanted.x1 - reach, .y1 = wanted.y1 - reach, .x2 = wanted.x2 + reach, .y2 = wanted.y2 + reach};
}

static void remap_picture(const cp_node *node, const cp_picture *from, cp_rect wanted, const cp_picture *to)
{
    float xs[CP_REMAP_CHUNK], ys[CP_REMAP_CHUNK];
    for (int y = 0; y < to->height; y++) {
        for (int x = 0; x < to->width; x += CP_REMAP_CHUNK) {
            int count = CP_MIN(CP_REMAP_CHUNK, to->width - x);
            cp_remap_row(&node->picture.remap, wanted.x1 + x, wanted.y1 + y, count, xs, ys);
            cp_sample_points(from, xs, ys, count, node->picture.nearest, cp_picture_at(to, x, y));
        }
    }
}

static cp_status recompress(cp_canvas *canvas, const cp_picture *picture, int quality)
{
    cp_rect room = {.x2 = picture->width + CP_RECOMPRESS_MARGIN,
                    .y2 = picture->height + CP_RECOMPRESS_MARGIN};
    cp_render_target borrowed;
    CP_TRY(cp_canvas_borrow(canvas, room, CP_NHWC, &borrowed));
    cp_picture file = cp_target_picture(&borrowed);
    cp_status status = cp_recompress(canvas->renderer->recompressor, picture, quality, &file, canvas->error);
    if (status != CP_OK) /* so that the image is not taken for a damaged one */
        canvas->sample->fault = "ImageCompression failed";
    return status;
}

static cp_status filter_in_place(cp_canvas *canvas, cp_filter filter, const cp_picture *picture,
                                 cp_rect wanted)
{
    if (filter.kind == CP_FILTER_JPEG)
        return recompress(canvas, picture, filter.quality);
    if (filter.kind == CP_FILTER_CLAHE)
        cp_clahe_apply(canvas->renderer->clahe, filter.clahe, picture);
    else if (filter.kind == CP_FILTER_NOISE)
        cp_add_noise(picture, filter.noise, wanted.x1, wanted.y1);
    else if (filter.kind == CP_FILTER_EQUALIZE)
        cp_equalize(picture);
    else if (filter.kind == CP_FILTER_AUTO_CONTRAST)
        cp_auto_contrast(picture);
    else if (filter.kind != CP_FILTER_NONE)
        cp_scale_contrast(picture, filter.factor, filter.kind == CP_FILTER_WHOLE_CONTRAST);
    return CP_OK;
}

cp_status cp_bake(cp_canvas *canvas, const cp_node *node, const cp_render_target *plain, cp_rect wanted,
                  cp_picture *baked)
{
    cp_picture from = cp_target_picture(plain);
    if (node->kind == CP_NODE_FILTER && !node->picture.filter.side) {
        *baked = from;
        return filter_in_place(canvas, node->picture.filter, baked, wanted);
    }
    cp_render_target changed;
    CP_TRY(cp_canvas_borrow(canvas, wanted, CP_NHWC, &changed));
    *baked = cp_target_picture(&changed);
    if (node->kind == CP_NODE_NUDGE) {
        cp_nudge_instances(canvas, node, &from, baked);
    } else if (node->kind == CP_NODE_REMAP) {
        remap_picture(node, &from, wanted, baked);
    } else {
        cp_rect child = cp_rect_shift(whole_picture(node), -plain->x, -plain->y);
        cp_rect drawn = cp_rect_intersect(child, (cp_rect){.x2 = from.width, .y2 = from.height});
        cp_filter_extend(node->picture.filter, &from, drawn);
        cp_filter_apply(node->picture.filter, &from, baked, (uint16_t *)canvas->renderer->blended);
    }
    return CP_OK;
}
