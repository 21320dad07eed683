#include "loader/render.h"

#include <string.h>

#include "base/memory.h"

static size_t carve(cp_renderer *renderer, const cp_worst_case *worst, void *block)
{
    cp_carver carver = {.base = block};
    size_t width = (size_t)worst->size.width;
    renderer->workspace.raster_capacity = worst->raster_words;
    CP_CARVE(&carver, renderer->workspace.raster_words, worst->raster_words);
    CP_CARVE(&carver, renderer->workspace.order, worst->annotations);
    CP_CARVE(&carver, renderer->blended, (size_t)worst->source_width * 3 + 8);
    CP_CARVE(&carver, renderer->taps.starts, width);
    CP_CARVE(&carver, renderer->taps.weights, width);
    for (int c = 0; c < 3; c++)
        CP_CARVE(&carver, renderer->planes[c], width);
    CP_CARVE(&carver, renderer->floats, width);
    CP_CARVE(&carver, renderer->erased_words, cp_bitmap_words(worst->size.width, worst->size.height));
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
    return CP_OK;
}

void cp_renderer_free(cp_renderer *renderer)
{
    cp_pages_free(renderer->block, renderer->block_bytes);
    cp_decoder_free(renderer->decoder);
}

int cp_reduction_for(const cp_image *image, double scale)
{
    return image->info.format != CP_FORMAT_JPEG || scale > 0.5 ? 1 : scale > 0.25 ? 2 : 4;
}

/* ---- The target ---- */

static size_t target_offset(const cp_render_target *target, int channel, int x, int y)
{
    size_t plane = (size_t)(target->order == CP_RGB ? channel : 2 - channel);
    size_t pixel = (size_t)y * (size_t)target->width + (size_t)x;
    return target->layout == CP_NHWC ? 3 * pixel + plane
                                     : plane * (size_t)target->width * (size_t)target->height + pixel;
}

static void fill_rect(const cp_render_target *target, cp_rect rect, const float rgb[3])
{
    size_t step = target->layout == CP_NHWC ? 3 : 1, count = (size_t)cp_rect_width(rect);
    for (int c = 0; c < 3 && !cp_rect_empty(rect); c++) {
        for (int y = rect.y1; y < rect.y2; y++) {
            size_t offset = target_offset(target, c, rect.x1, y);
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

static void fill_around(const cp_render_target *target, cp_rect outer, cp_rect inner, const float rgb[3])
{
    if (cp_rect_empty(inner))
        inner = (cp_rect){outer.x1, outer.y1, outer.x1, outer.y1};
    fill_rect(target, (cp_rect){outer.x1, outer.y1, outer.x2, inner.y1}, rgb);
    fill_rect(target, (cp_rect){outer.x1, inner.y1, inner.x1, inner.y2}, rgb);
    fill_rect(target, (cp_rect){inner.x2, inner.y1, outer.x2, inner.y2}, rgb);
    fill_rect(target, (cp_rect){outer.x1, inner.y2, outer.x2, outer.y2}, rgb);
}

static void store_row(const cp_renderer *renderer, const cp_render_target *target, int x, int y, int count)
{
    for (int c = 0; c < 3; c++) {
        size_t offset = target_offset(target, c, x, y);
        const uint8_t *plane = renderer->planes[c];
        if (target->type == CP_UINT8 && target->layout == CP_NCHW) {
            memcpy((uint8_t *)target->pixels + offset, plane, (size_t)count);
        } else if (target->type == CP_UINT8) {
            uint8_t *out = (uint8_t *)target->pixels + offset;
            for (size_t i = 0; i < (size_t)count; i++)
                out[3 * i] = plane[i];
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

/* ---- Flat colours ---- */

static void paint_bytes(const cp_pipeline *pipeline, const cp_sample *sample, const cp_paint *paint,
                        uint8_t rgb[3])
{
    for (int c = 0; c < 3; c++) {
        float level =
            paint->normalized ? paint->rgb[c] * pipeline->std[c] + pipeline->mean[c] : paint->rgb[c];
        rgb[c] = (uint8_t)lrintf(CP_CLAMP(level, 0, 255));
    }
    for (int i = paint->first_recolor; i < sample->recolor_count; i++)
        sample->recolors[i].fn(&rgb[0], &rgb[1], &rgb[2], 1, sample->recolors[i].values);
}

static void draw_fills(const cp_pipeline *pipeline, const cp_sample *sample, const cp_render_target *target)
{
    cp_rect inner = cp_box_pixels(sample->visible);
    for (const cp_fill *fill = sample->fills; fill < sample->fills + sample->fill_count; fill++) {
        uint8_t bytes[3];
        float rgb[3];
        paint_bytes(pipeline, sample, &fill->paint, bytes);
        for (int c = 0; c < 3; c++) {
            rgb[c] = bytes[c];
            if (target->type == CP_FLOAT32)
                rgb[c] = fill->paint.normalized ? fill->paint.rgb[c]
                                                : (rgb[c] - pipeline->mean[c]) * (1 / pipeline->std[c]);
        }
        fill_around(target, cp_box_pixels(fill->region), inner, rgb);
        inner = cp_box_pixels(fill->region);
    }
    fill_around(target, (cp_rect){0, 0, target->width, target->height}, cp_sample_canvas(sample),
                (float[]){0, 0, 0});
}

/* The erased instances, less whatever the labelled ones cover. */
static cp_bitmap find_erased(const cp_renderer *renderer, cp_sample *sample, cp_rect shown)
{
    cp_bitmap erased = cp_bitmap_clear(renderer->erased_words, sample->counts.erased ? shown : (cp_rect){0});
    for (int pass = 0; pass < 2 && sample->counts.erased; pass++) {
        for (int i = 0; i < sample->instance_count; i++) {
            if (sample->instances[i].state != (pass ? CP_LABELLED : CP_ERASED))
                continue;
            cp_bitmap bitmap = cp_instance_draw(sample, &sample->instances[i], shown);
            cp_bitmap_paint(&erased, &bitmap, !pass);
        }
    }
    return erased;
}

static void erase_row(const cp_renderer *renderer, const cp_bitmap *erased, int y, const uint8_t rgb[3])
{
    for (size_t word = 0; word < erased->row_words; word++)
        for (uint64_t bits = cp_bitmap_row(erased, y)[word]; bits; bits &= bits - 1)
            for (int c = 0; c < 3; c++)
                renderer->planes[c][64 * word + (size_t)__builtin_ctzll(bits)] = rgb[c];
}

/* ---- The image ---- */

/* One axis of the way back from the sample to the decoded image. */
typedef struct {
    cp_axis axis;
    int first, last; /* the pixels that may be drawn on */
    bool nearest;
} source_axis;

typedef struct {
    int pixel;
    int weight; /* of the next pixel, which is not read if this is zero */
} tap;

static tap find_tap(const source_axis *source, int position, int unit)
{
    double center = cp_axis_apply(source->axis, position + 0.5) - 0.5;
    center = CP_CLAMP(center, source->first, source->last);
    if (source->nearest)
        return (tap){cp_floor(center + 0.5), 0};
    int64_t fixed = (int64_t)(center * unit + 0.5); /* NOLINT(bugprone-incorrect-roundings): never negative */
    return (tap){(int)(fixed / unit), (int)(fixed % unit)};
}

/* The pixels that the positions from `start` to `end` draw on. */
static void find_span(const source_axis *source, int start, int end, int unit, int *first, int *past)
{
    tap a = find_tap(source, start, unit), b = find_tap(source, end - 1, unit);
    *first = CP_MIN(a.pixel, b.pixel);
    *past = CP_MAX(a.pixel + (a.weight > 0), b.pixel + (b.weight > 0)) + 1;
}

typedef struct {
    source_axis across, down;
    cp_decode_request request;
    cp_picture cached; /* the window, if it has pixels; otherwise the decoder streams it */
} source;

static source choose_source(const cp_renderer *renderer, const cp_sample *sample, cp_rect shown)
{
    const cp_image *image = sample->image;
    double scale = CP_MAX(fabs(sample->map.x.scale), fabs(sample->map.y.scale));
    int reduction = renderer->exact || sample->nearest ? 1 : cp_reduction_for(image, scale);
    cp_map reduce = cp_reduced_map(&image->info, reduction),
           back = cp_map_then(cp_map_inverse(sample->map), reduce);
    cp_rect taps = cp_box_cover(cp_map_box(reduce, cp_box_of_rect(sample->taps))), window;
    source chosen = {.across = {back.x, taps.x1, taps.x2 - 1, sample->nearest},
                     .down = {back.y, taps.y1, taps.y2 - 1, sample->nearest}};
    find_span(&chosen.across, shown.x1, shown.x2, CP_COLUMN_WEIGHT_ONE, &window.x1, &window.x2);
    find_span(&chosen.down, shown.y1, shown.y2, CP_ROW_WEIGHT_ONE, &window.y1, &window.y2);
    chosen.request = (cp_decode_request){cp_dataset_text(sample->dataset, image->path), &image->info,
                                         reduction, window, false};
    cp_picture whole;
    if (renderer->cache && cp_image_cache_get(renderer->cache, image, reduction, renderer->decoder, &whole))
        chosen.cached = cp_picture_view(&whole, window);
    return chosen;
}

static const uint8_t *source_row(const cp_renderer *renderer, const source *from, int y)
{
    if (from->cached.pixels)
        return cp_picture_at(&from->cached, 0, y - from->request.window.y1);
    return cp_decoder_row(renderer->decoder, y);
}

static void draw_rows(const cp_renderer *renderer, cp_sample *sample, const source *from, cp_rect shown,
                      const cp_render_target *target)
{
    int count = cp_rect_width(shown);
    for (int i = 0; i < count; i++) {
        tap column = find_tap(&from->across, shown.x1 + i, CP_COLUMN_WEIGHT_ONE);
        renderer->taps.starts[i] = 3 * (column.pixel - from->request.window.x1);
        renderer->taps.weights[i][0] = (int16_t)(CP_COLUMN_WEIGHT_ONE - column.weight);
        renderer->taps.weights[i][1] = (int16_t)column.weight;
    }
    cp_bitmap erased = find_erased(renderer, sample, shown);
    uint8_t eraser[3], *const *planes = renderer->planes;
    paint_bytes(renderer->pipeline, sample, &sample->eraser, eraser);

    for (int i = 0; i < cp_rect_height(shown); i++) {
        int y = from->down.axis.scale > 0 ? shown.y1 + i : shown.y2 - 1 - i; /* the decoder only goes down */
        tap row = find_tap(&from->down, y, CP_ROW_WEIGHT_ONE);
        const uint8_t *upper = source_row(renderer, from, row.pixel);
        const uint8_t *lower = row.weight ? source_row(renderer, from, row.pixel + 1) : upper;
        if (!upper || !lower)
            return;
        renderer->kernels->blend_rows(upper, lower, row.weight, renderer->blended,
                                      3 * cp_rect_width(from->request.window));
        renderer->kernels->blend_columns(renderer->blended, renderer->taps, planes[0], planes[1], planes[2],
                                         count);
        for (int k = 0; k < sample->recolor_count; k++)
            sample->recolors[k].fn(planes[0], planes[1], planes[2], count, sample->recolors[k].values);
        erase_row(renderer, &erased, y, eraser);
        store_row(renderer, target, shown.x1, y, count);
    }
}

cp_status cp_render(cp_renderer *renderer, cp_sample *sample, const cp_render_target *target, cp_error *error)
{
    sample->workspace = &renderer->workspace;
    draw_fills(renderer->pipeline, sample, target);
    cp_rect shown = cp_box_pixels(sample->visible);
    if (cp_rect_empty(shown))
        return CP_OK;
    source from = choose_source(renderer, sample, shown);
    if (!from.cached.pixels)
        cp_decoder_begin(renderer->decoder, &from.request);
    draw_rows(renderer, sample, &from, shown, target);
    return from.cached.pixels ? CP_OK : cp_decoder_end(renderer->decoder, error);
}
