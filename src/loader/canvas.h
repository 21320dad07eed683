/* What the parts of the renderer share: where rows go, and pictures to work in. */
#ifndef CP_LOADER_CANVAS_H
#define CP_LOADER_CANVAS_H

#include "loader/render.h"

/* The recolouring nodes above a node, nearest first. */
typedef struct cp_recoloring {
    const cp_node *node;
    const struct cp_recoloring *outer;
} cp_recoloring;

/* Passed by value, so that what a node takes of the stack of pictures is given back when it returns. */
typedef struct {
    cp_renderer *renderer;
    cp_sample *sample;
    const cp_render_target *target;
    const cp_recoloring *recoloring;
    size_t pictures_used;
    cp_error *error;
} cp_canvas;

/* Recolours the first pixels of the renderer's planes, and stores them as this part of a row. */
void cp_canvas_put_row(const cp_canvas *canvas, cp_rect row);

/* The same in two steps, which save a copy: the planes to fill are the target's own if it has their form. */
void cp_canvas_find_planes(const cp_canvas *canvas, cp_rect row, uint8_t *planes[3]);
void cp_canvas_put_planes(const cp_canvas *canvas, cp_rect row, uint8_t *const planes[3]);

/* Paints a region, but for a hole in it, which may be NULL. */
void cp_canvas_fill(const cp_canvas *canvas, const cp_region *region, const cp_region *hole, cp_paint paint);

/* In the target's own units, without recolouring. */
void cp_target_fill(const cp_render_target *target, cp_rect rect, const float rgb[3]);
void cp_target_color(const cp_canvas *canvas, const uint8_t bytes[3], float rgb[3]);

/* A uint8 RGB target over a rectangle, from the stack. */
cp_status cp_canvas_borrow(cp_canvas *canvas, cp_rect rect, cp_layout layout, cp_render_target *target);

static inline cp_picture cp_target_picture(const cp_render_target *interleaved)
{
    return (cp_picture){.pixels = interleaved->pixels,
                        .width = interleaved->width,
                        .height = interleaved->height,
                        .channels = 3,
                        .channel_bytes = 1,
                        .stride = 3 * (size_t)interleaved->width};
}

static inline size_t cp_target_offset(const cp_render_target *target, int channel, int x, int y)
{
    size_t plane = (size_t)(target->order == CP_RGB ? channel : 2 - channel);
    size_t pixel = (size_t)(y - target->y) * (size_t)target->width + (size_t)(x - target->x);
    return target->layout == CP_NHWC ? 3 * pixel + plane
                                     : plane * (size_t)target->width * (size_t)target->height + pixel;
}

/* ---- source.c: resampling ---- */

typedef struct {
    cp_affine back; /* from the target to the source's pixels */
    cp_rect taps;   /* the pixels that resampling may read */
    bool nearest;
    cp_rect window;     /* those that it does read; cp_source_find_window sets this */
    cp_picture picture; /* of the window; without pixels, the reader streams it */
} cp_source;

void cp_source_find_window(cp_source *source, const cp_region *region);
void cp_source_draw(const cp_canvas *canvas, const cp_source *source, const cp_region *region);

/* One part of a row, into the renderer's planes, under any map. */
void cp_source_sample_row(const cp_renderer *renderer, const cp_source *source, cp_rect row);

cp_status cp_draw_image(cp_canvas canvas, const cp_layer *layer, cp_affine map, const cp_region *region);

/* ---- nudge.c ---- */

/* Makes `moved` from a picture of the node's whole image. */
void cp_nudge_instances(const cp_canvas *canvas, const cp_node *node, const cp_picture *image,
                        const cp_picture *moved);

#endif
