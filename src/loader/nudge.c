/* Renders InstaBoost: instances are cut out, their holes are filled, and they are pasted back moved. */
#include <string.h>

#include "loader/canvas.h"

/* Labels are seldom exact, so holes are a pixel wider than their masks. */
static cp_bitmap find_holes(const cp_canvas *canvas, const cp_node *node, const cp_layer *whole)
{
    cp_sample *sample = canvas->sample;
    cp_bitmap holes = cp_bitmap_clear(canvas->renderer->mask_words, whole->taps);
    for (int i = node->first_instance; i < node->end_instance; i++) {
        if (!sample->instances[i].nudged)
            continue;
        cp_instance unmoved = {.annotation = sample->instances[i].annotation, .shaped = true};
        cp_bitmap mask = cp_instance_draw_cover(sample, &unmoved, whole, holes.rect);
        cp_bitmap_paint(&holes, &mask, true);
    }
    cp_bitmap_grow(&holes);
    return holes;
}

/* Interpolates between the pixels on either side of a run, and blends that in at `opacity` / 256. */
static void bridge(uint8_t *first, ptrdiff_t step, int length, bool has_before, bool has_after, int opacity)
{
    const uint8_t grey[3] = {114, 114, 114};
    const uint8_t *before = has_before ? first - step : has_after ? first + step * length : grey;
    const uint8_t *after = has_after ? first + step * length : before;
    for (int i = 0; i < length; i++, first += step) {
        for (int c = 0; c < 3; c++) {
            int level = before[c] + (after[c] - before[c]) * (i + 1) / (length + 1);
            first[c] = (uint8_t)(first[c] + (level - first[c]) * opacity / 256);
        }
    }
}

static void fill_holes(const cp_bitmap *holes, const cp_picture *picture)
{
    for (int y = 0; y < picture->height; y++)
        for (int start, end = 0; cp_bitmap_next_in_row(holes, y, &start, &end);)
            bridge(cp_picture_at(picture, start, y), 3, end - start, start > 0, end < picture->width, 256);
    for (int x = 0; x < picture->width; x++)
        for (int start, end = 0; cp_bitmap_next_run(holes, x, &start, &end);)
            bridge(cp_picture_at(picture, x, start), (ptrdiff_t)picture->stride, end - start, start > 0,
                   end < picture->height, 128);
}

void cp_nudge_instances(const cp_canvas *canvas, const cp_node *node, const cp_picture *image,
                        const cp_picture *moved)
{
    cp_sample *sample = canvas->sample;
    cp_layer whole = {.map = CP_IDENTITY, .taps = {0, 0, image->width, image->height}};
    cp_region_set(&whole.visible, cp_box_of_rect(whole.taps));
    memcpy(moved->pixels, image->pixels, image->stride * (size_t)image->height);
    cp_bitmap holes = find_holes(canvas, node, &whole);
    fill_holes(&holes, moved);

    cp_canvas onto = *canvas;
    onto.recoloring = NULL;
    onto.target = &(cp_render_target){.pixels = moved->pixels,
                                      .width = moved->width,
                                      .height = moved->height,
                                      .type = CP_UINT8,
                                      .layout = CP_NHWC};
    for (const cp_instance *instance = sample->instances + node->first_instance;
         instance < sample->instances + node->end_instance; instance++) {
        if (!instance->nudged)
            continue;
        cp_source source = {.back = cp_affine_inverse(cp_instance_map(instance, CP_IDENTITY)),
                            .taps = whole.taps,
                            .window = whole.taps,
                            .picture = *image};
        cp_bitmap mask = cp_instance_draw_cover(sample, instance, &whole, whole.taps);
        for (int y = mask.rect.y1; y < mask.rect.y2; y++) {
            for (int start, end = mask.rect.x1; cp_bitmap_next_in_row(&mask, y, &start, &end);) {
                cp_source_sample_row(canvas->renderer, &source, (cp_rect){start, y, end, y + 1});
                cp_canvas_put_row(&onto, (cp_rect){start, y, end, y + 1});
            }
        }
    }
}
