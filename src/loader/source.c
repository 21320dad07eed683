/* Resampling an image or a picture. Under a map that keeps the axes, rows are taken in order, as the decoder
 * makes them. Any other map needs all of its window at once. */
#include "loader/canvas.h"

static bool goes_by_rows(const cp_source *source, const cp_region *region)
{
    return cp_affine_is_straight(source->back) && !region->count;
}

/* ---- By rows ---- */

/* One axis of the way back to the source. */
typedef struct {
    cp_axis axis;
    int first, last; /* the pixels that may be drawn on */
    bool nearest;
    int unit;
} source_axis;

typedef struct {
    int pixel;
    int weight; /* of the next pixel, which is not read if this is zero */
} tap;

static source_axis across_of(const cp_source *s)
{
    return (source_axis){cp_affine_axes(s->back).x, s->taps.x1, s->taps.x2 - 1, s->nearest,
                         CP_COLUMN_WEIGHT_ONE};
}

static source_axis down_of(const cp_source *s)
{
    return (source_axis){cp_affine_axes(s->back).y, s->taps.y1, s->taps.y2 - 1, s->nearest,
                         CP_ROW_WEIGHT_ONE};
}

static inline tap find_tap(source_axis source, int position)
{
    double center = cp_axis_apply(source.axis, position + 0.5) - 0.5;
    center = CP_CLAMP(center, source.first, source.last);
    if (source.nearest)
        return (tap){cp_floor(center + 0.5), 0};
    /* NOLINTNEXTLINE(bugprone-incorrect-roundings): never negative */
    int64_t fixed = (int64_t)(center * source.unit + 0.5);
    return (tap){(int)(fixed / source.unit), (int)(fixed % source.unit)};
}

/* The pixels that the positions from `start` to `end` draw on. */
static void find_span(source_axis source, int start, int end, int *first, int *past)
{
    tap a = find_tap(source, start), b = find_tap(source, end - 1);
    *first = CP_MIN(a.pixel, b.pixel);
    *past = CP_MAX(a.pixel + (a.weight > 0), b.pixel + (b.weight > 0)) + 1;
}

static const uint8_t *source_row(const cp_source *source, cp_image_reader *reader, int y)
{
    if (source->picture.pixels)
        return cp_picture_at(&source->picture, 0, y - source->window.y1);
    return cp_image_reader_row(reader, y);
}

/* A cached image is far larger than the CPU's cache, and the rows of its window lie too far apart for the
 * hardware prefetcher. Unless this is inlined, GCC drops it for having no effect. */
__attribute__((always_inline)) static inline void prefetch_row(const cp_source *source, int y)
{
    if (!source->picture.pixels || y >= source->window.y2)
        return;
    const uint8_t *row = cp_picture_at(&source->picture, 0, y - source->window.y1);
    for (int at = 0; at < 3 * cp_rect_width(source->window); at += 64)
        __builtin_prefetch(row + at);
}

static cp_column_taps find_column_taps(const cp_renderer *renderer, const cp_source *source, cp_rect shown)
{
    cp_column_taps taps = renderer->taps;
    for (int i = 0; i < cp_rect_width(shown); i++) {
        tap column = find_tap(across_of(source), shown.x1 + i);
        taps.starts[i] = column.pixel - source->window.x1;
        taps.weights[i][0] = (int16_t)(CP_COLUMN_WEIGHT_ONE - column.weight);
        taps.weights[i][1] = (int16_t)column.weight;
    }
    cp_column_taps_finish(&taps, cp_rect_width(shown));
    return taps;
}

/* The reader gives the rows of a source that has no picture. */
static void draw_by_rows(const cp_canvas *canvas, const cp_source *source, cp_image_reader *reader,
                         cp_rect shown)
{
    const cp_renderer *renderer = canvas->renderer;
    int count = cp_rect_width(shown), width = cp_rect_width(source->window);
    cp_column_taps taps = find_column_taps(renderer, source, shown);
    cp_blended_row blended;
    for (size_t c = 0; c < 3; c++)
        blended.planes[c] = renderer->blended + c * cp_size_align((size_t)width + CP_PLANE_SLACK, 8);
    for (int i = 0; i < cp_rect_height(shown); i++) {
        int y = source->back.yy > 0 ? shown.y1 + i : shown.y2 - 1 - i; /* the decoder only goes down */
        tap row = find_tap(down_of(source), y);
        const uint8_t *upper = source_row(source, reader, row.pixel);
        const uint8_t *lower = row.weight ? source_row(source, reader, row.pixel + 1) : upper;
        if (!upper || !lower)
            return;
        cp_rect part = {shown.x1, y, shown.x2, y + 1};
        uint8_t *planes[3];
        cp_canvas_find_planes(canvas, part, planes);
        renderer->kernels->blend_rows(upper, lower, row.weight, &blended, width);
        prefetch_row(source, row.pixel + 2);
        renderer->kernels->blend_columns(&blended, &taps, planes, 0, count);
        prefetch_row(source, row.pixel + 3);
        cp_canvas_put_planes(canvas, part, planes);
    }
}

/* ---- By pixels ---- */

enum { FRACTION_BITS = 32, WEIGHT_BITS = 8 };

static int64_t to_fixed(double value)
{
    return llrint(ldexp(CP_CLAMP(value, -1e9, 1e9), FRACTION_BITS));
}

/* Packs a pixel's channels into lanes of 21 bits, so that one multiplication weights all three. */
static inline uint64_t spread(const uint8_t *rgb)
{
    return rgb[0] | (uint64_t)rgb[1] << 21 | (uint64_t)rgb[2] << 42;
}

void cp_source_sample_row(const cp_renderer *renderer, const cp_source *source, cp_rect row)
{
    const int64_t half_weight = (int64_t)1 << (FRACTION_BITS - WEIGHT_BITS - 1), one = 1 << WEIGHT_BITS;
    const uint64_t lanes = 1 | (uint64_t)1 << 21 | (uint64_t)1 << 42;
    cp_point start = cp_affine_apply(source->back, (cp_point){row.x1 + 0.5, row.y1 + 0.5});
    double shift = source->nearest ? 0 : 0.5;
    int64_t x = to_fixed(start.x - shift - source->window.x1) + half_weight;
    int64_t step_x = to_fixed(source->back.xx);
    int64_t y = to_fixed(start.y - shift - source->window.y1) + half_weight;
    int64_t step_y = to_fixed(source->back.yx);
    int64_t last_x = (cp_rect_width(source->window) - 1) * one;
    int64_t last_y = (cp_rect_height(source->window) - 1) * one;
    int64_t kept_weight = source->nearest ? 0 : one - 1;
    const uint8_t *pixels = source->picture.pixels;
    size_t stride = source->picture.stride;
    uint8_t *red = renderer->planes[0], *green = renderer->planes[1], *blue = renderer->planes[2];
    /* A quarter turn only copies pixels. */
    if (!(uint32_t)(step_x | step_y) && !((x | y) >> (FRACTION_BITS - WEIGHT_BITS) & kept_weight)) {
        for (int i = 0, count = cp_rect_width(row); i < count; i++, x += step_x, y += step_y) {
            int64_t column = CP_CLAMP(x >> FRACTION_BITS, 0, last_x / one);
            int64_t line = CP_CLAMP(y >> FRACTION_BITS, 0, last_y / one);
            const uint8_t *pixel = pixels + (size_t)line * stride + 3 * column;
            red[i] = pixel[0];
            green[i] = pixel[1];
            blue[i] = pixel[2];
        }
        return;
    }
    for (int i = 0, count = cp_rect_width(row); i < count; i++, x += step_x, y += step_y) {
        int64_t at_x = CP_CLAMP(x >> (FRACTION_BITS - WEIGHT_BITS), 0, last_x),
                at_y = CP_CLAMP(y >> (FRACTION_BITS - WEIGHT_BITS), 0, last_y);
        uint64_t right = (uint64_t)(at_x & kept_weight), down = (uint64_t)(at_y & kept_weight);
        const uint8_t *upper = pixels + (size_t)(at_y >> WEIGHT_BITS) * stride + 3 * (at_x >> WEIGHT_BITS),
                      *lower = down ? upper + stride : upper;
        /* Each row's sum keeps five bits of its fraction, so that the next still fits its lane. */
        uint64_t above =
            (spread(upper) * ((uint64_t)one - right) + spread(upper + 3) * right) >> 3 & 0x1fff * lanes;
        uint64_t below =
            (spread(lower) * ((uint64_t)one - right) + spread(lower + 3) * right) >> 3 & 0x1fff * lanes;
        uint64_t sum = above * ((uint64_t)one - down) + below * down + (lanes << 12);
        red[i] = (uint8_t)(sum >> 13);
        green[i] = (uint8_t)(sum >> 34);
        blue[i] = (uint8_t)(sum >> 55);
    }
}

/* ---- Either ---- */

void cp_source_find_window(cp_source *source, const cp_region *region)
{
    cp_rect shown = cp_box_pixels(region->bounds), *window = &source->window, taps = source->taps;
    if (goes_by_rows(source, region)) {
        find_span(across_of(source), shown.x1, shown.x2, &window->x1, &window->x2);
        find_span(down_of(source), shown.y1, shown.y2, &window->y1, &window->y2);
        return;
    }
    cp_region drawn_on = *region;
    cp_region_move(&drawn_on, source->back);
    cp_box b = drawn_on.bounds;
    *window = cp_box_cover(
        (cp_box){CP_CLAMP(b.x1 - 1, taps.x1, taps.x2 - 1), CP_CLAMP(b.y1 - 1, taps.y1, taps.y2 - 1),
                 CP_CLAMP(b.x2 + 1, taps.x1 + 1, taps.x2), CP_CLAMP(b.y2 + 1, taps.y1 + 1, taps.y2)});
}

void cp_source_draw(const cp_canvas *canvas, const cp_source *source, const cp_region *region)
{
    cp_rect shown = cp_box_pixels(region->bounds);
    if (goes_by_rows(source, region)) {
        draw_by_rows(canvas, source, NULL, shown);
        return;
    }
    for (int y = shown.y1; y < shown.y2; y++) {
        cp_rect row = cp_region_row(region, y);
        if (cp_rect_empty(row))
            continue;
        cp_source_sample_row(canvas->renderer, source, row);
        cp_canvas_put_row(canvas, row);
    }
}

static cp_status draw_in_halves(cp_canvas canvas, const cp_layer *layer, cp_affine map,
                                const cp_region *region)
{
    cp_rect halves[2] = {cp_box_pixels(region->bounds), cp_box_pixels(region->bounds)};
    if (cp_rect_width(halves[0]) > cp_rect_height(halves[0]))
        halves[0].x2 = halves[1].x1 = (halves[0].x1 + halves[0].x2) / 2;
    else
        halves[0].y2 = halves[1].y1 = (halves[0].y1 + halves[0].y2) / 2;
    for (int i = 0; i < 2; i++) {
        cp_region half = *region;
        cp_region_crop(&half, cp_box_of_rect(halves[i]));
        if (!cp_rect_empty(cp_box_pixels(half.bounds)))
            CP_TRY(cp_draw_image(canvas, layer, map, &half));
    }
    return CP_OK;
}

cp_status cp_draw_image(cp_canvas canvas, const cp_layer *layer, cp_affine map, const cp_region *region)
{
    cp_renderer *renderer = canvas.renderer;
    const cp_image *image = layer->image;
    renderer->failed_image = image; /* in case this call fails */
    double scale = fmax(hypot(map.xx, map.yx), hypot(map.xy, map.yy));
    int reduction = renderer->exact || layer->nearest ? 1 : cp_image_reduction(&image->info, scale);
    cp_map reduce = cp_reduced_map(&image->info, reduction);
    cp_source source = {.back = cp_affine_then(cp_affine_inverse(map), cp_affine_of(reduce)),
                        .taps = cp_box_cover(cp_map_box(reduce, cp_box_of_rect(layer->taps))),
                        .nearest = layer->nearest};
    cp_source_find_window(&source, region);
    if (cp_image_is_slide(&image->info) && !goes_by_rows(&source, region) &&
        cp_rect_area(source.window) > CP_SLIDE_WINDOW_PIXELS &&
        cp_rect_area(cp_box_pixels(region->bounds)) > 1)
        return draw_in_halves(canvas, layer, map, region);
    const cp_dataset *dataset = canvas.sample->origin.dataset;
    cp_decode_request request = {.path = cp_dataset_text(dataset, image->path),
                                 .info = &image->info,
                                 .reduction = reduction,
                                 .window = source.window,
                                 .verified = &dataset->verified[image - dataset->images]};
    cp_image_reader reader = {.decoder = renderer->decoder, .disk = renderer->disk};
    cp_picture whole;
    if (renderer->cache && cp_image_cache_get(renderer->cache, image, reduction, &reader, &whole)) {
        source.picture = cp_picture_view(&whole, source.window);
    } else if (!goes_by_rows(&source, region)) {
        cp_render_target decoded;
        CP_TRY(cp_canvas_borrow(&canvas, source.window, CP_NHWC, &decoded));
        source.picture = cp_target_picture(&decoded);
        CP_TRY(cp_image_reader_read(&reader, &request, &source.picture, canvas.error));
    }
    if (source.picture.pixels) {
        cp_source_draw(&canvas, &source, region);
        return CP_OK;
    }
    cp_image_reader_begin(&reader, &request);
    draw_by_rows(&canvas, &source, &reader, cp_box_pixels(region->bounds));
    return cp_image_reader_end(&reader, canvas.error);
}
