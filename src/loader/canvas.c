#include "loader/canvas.h"

#include <string.h>

static void recolor(const cp_canvas *canvas, uint8_t *red, uint8_t *green, uint8_t *blue, int count)
{
    for (const cp_recoloring *step = canvas->recoloring; step; step = step->outer)
        step->node->recolor.fn(red, green, blue, count, step->node->recolor.values);
}

static void interleave(const uint8_t *first, const uint8_t *second, const uint8_t *third, uint8_t *out,
                       int count)
{
    for (int i = 0; i < count; i++, out += 3) {
        out[0] = first[i];
        out[1] = second[i];
        out[2] = third[i];
    }
}

void cp_canvas_find_planes(const cp_canvas *canvas, cp_rect row, uint8_t *planes[3])
{
    const cp_render_target *target = canvas->target;
    bool is_planar = target->type == CP_UINT8 && target->layout == CP_NCHW;
    for (int c = 0; c < 3; c++)
        planes[c] = is_planar ? (uint8_t *)target->pixels + cp_target_offset(target, c, row.x1, row.y1)
                              : canvas->renderer->planes[c];
}

void cp_canvas_put_row(const cp_canvas *canvas, cp_rect row)
{
    cp_canvas_put_planes(canvas, row, canvas->renderer->planes);
}

void cp_canvas_put_planes(const cp_canvas *canvas, cp_rect row, uint8_t *const planes[3])
{
    const cp_renderer *renderer = canvas->renderer;
    const cp_render_target *target = canvas->target;
    int count = cp_rect_width(row);
    recolor(canvas, planes[0], planes[1], planes[2], count);
    if (planes[0] != renderer->planes[0]) /* they are the target's own */
        return;
    if (target->type == CP_UINT8 && target->layout == CP_NHWC) {
        int first = target->order == CP_RGB ? 0 : 2;
        uint8_t *out = (uint8_t *)target->pixels + cp_target_offset(target, first, row.x1, row.y1);
        interleave(planes[first], planes[1], planes[2 - first], out, count);
        return;
    }
    for (int c = 0; c < 3; c++) {
        size_t offset = cp_target_offset(target, c, row.x1, row.y1);
        const uint8_t *plane = planes[c];
        if (target->type == CP_UINT8) {
            memcpy((uint8_t *)target->pixels + offset, plane, (size_t)count);
        } else {
            float *out = (float *)target->pixels + offset,
                  *floats = target->layout == CP_NCHW ? out : renderer->floats;
            renderer->kernels->normalize(plane, renderer->pipeline->mean[c], 1 / renderer->pipeline->std[c],
                                         floats, count);
            for (size_t i = 0; floats != out && i < (size_t)count; i++)
                out[3 * i] = floats[i];
        }
    }
}

void cp_target_fill(const cp_render_target *target, cp_rect rect, const float rgb[3])
{
    size_t step = target->layout == CP_NHWC ? 3 : 1, count = (size_t)cp_rect_width(rect);
    for (int c = 0; c < 3 && !cp_rect_empty(rect); c++) {
        for (int y = rect.y1; y < rect.y2; y++) {
            size_t offset = cp_target_offset(target, c, rect.x1, y);
            if (target->type == CP_FLOAT32)
                for (size_t i = 0; i < count; i++)
                    ((float *)target->pixels)[offset + i * step] = rgb[c];
            else if (step == 1)
                memset((uint8_t *)target->pixels + offset, (int)rgb[c], count);
            else
                for (size_t i = 0; i < count; i++)
                    ((uint8_t *)target->pixels)[offset + i * step] = (uint8_t)rgb[c];
        }
    }
}

void cp_target_color(const cp_canvas *canvas, const uint8_t bytes[3], float rgb[3])
{
    const cp_pipeline *pipeline = canvas->renderer->pipeline;
    for (int c = 0; c < 3; c++)
        rgb[c] = canvas->target->type == CP_FLOAT32
                     ? ((float)bytes[c] - pipeline->mean[c]) * (1 / pipeline->std[c])
                     : (float)bytes[c];
}

static void mix_paint(const cp_canvas *canvas, cp_paint paint, float rgb[3])
{
    const cp_pipeline *pipeline = canvas->renderer->pipeline;
    uint8_t bytes[3];
    for (int c = 0; c < 3; c++) {
        float level = paint.normalized ? paint.rgb[c] * pipeline->std[c] + pipeline->mean[c] : paint.rgb[c];
        bytes[c] = (uint8_t)lrintf(CP_CLAMP(level, 0, 255));
    }
    recolor(canvas, &bytes[0], &bytes[1], &bytes[2], 1);
    cp_target_color(canvas, bytes, rgb);
    if (paint.normalized && canvas->target->type == CP_FLOAT32)
        memcpy(rgb, paint.rgb, sizeof paint.rgb);
}

void cp_canvas_fill(const cp_canvas *canvas, const cp_region *region, const cp_region *hole, cp_paint paint)
{
    float rgb[3];
    mix_paint(canvas, paint, rgb);
    cp_rect all = cp_box_pixels(region->bounds);
    for (int y = all.y1; y < all.y2; y++) {
        cp_rect row = cp_region_row(region, y),
                gap = hole ? cp_rect_intersect(cp_region_row(hole, y), row) : (cp_rect){0};
        if (cp_rect_empty(gap))
            gap.x1 = gap.x2 = row.x2;
        cp_target_fill(canvas->target, (cp_rect){row.x1, y, gap.x1, y + 1}, rgb);
        cp_target_fill(canvas->target, (cp_rect){gap.x2, y, row.x2, y + 1}, rgb);
    }
}

cp_status cp_canvas_borrow(cp_canvas *canvas, cp_rect rect, cp_layout layout, cp_render_target *target)
{
    size_t bytes = cp_size_align(3 * (size_t)cp_rect_area(rect) + CP_ROW_SLACK, 64);
    if (bytes > canvas->renderer->picture_bytes - canvas->pictures_used) {
        canvas->sample->fault = "a picture grew past the worst case that the transforms declare";
        return cp_fail(canvas->error, CP_ERROR_ARGUMENT, "%s; raise the max_scale of your own",
                       canvas->sample->fault);
    }
    *target = (cp_render_target){.pixels = canvas->renderer->pictures + canvas->pictures_used,
                                 .width = cp_rect_width(rect),
                                 .height = cp_rect_height(rect),
                                 .type = CP_UINT8,
                                 .layout = layout,
                                 .order = CP_RGB,
                                 .x = rect.x1,
                                 .y = rect.y1};
    canvas->pictures_used += bytes;
    return CP_OK;
}
