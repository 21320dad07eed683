/* Each cell of a map shows one pixel of the sample, so only those pixels are worked out. */
#include "loader/semantic.h"

#include <string.h>

#include "coco/seg_maps.h"
#include "loader/outline.h"
#include "transforms/remapped.h"

enum { ACROSS, DOWN, BACKGROUND = 0 };

void cp_semantic_carve(cp_semantic_scratch *scratch, cp_carver *carver, cp_size largest_sample,
                       size_t source_pixels)
{
    for (int axis = ACROSS; axis <= DOWN; axis++) {
        size_t side = (size_t)(axis == ACROSS ? largest_sample.width : largest_sample.height);
        CP_CARVE(carver, scratch->pixels[axis], side);
        CP_CARVE(carver, scratch->cells[axis], side + 1);
    }
    CP_CARVE(carver, scratch->source, source_pixels);
    CP_CARVE(carver, scratch->painted, cp_bitmap_words(largest_sample.width, largest_sample.height));
}

cp_status cp_semantic_require(const cp_dataset *dataset, const cp_pipeline *pipeline, cp_error *error)
{
    if (dataset->seg_maps && pipeline->nudges)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "%s: InstaBoost moves instances, and semantic maps from files cannot follow them; remove it, or "
            "leave out the folder to derive maps from the instances",
            cp_dataset_text(dataset, dataset->seg_maps));
    if (dataset->seg_maps)
        return CP_OK;
    if (dataset->category_count >= CP_SEG_IGNORED)
        return cp_fail(
            error, CP_ERROR_DATA,
            "%s: it has %zu classes, and a semantic map that is derived from instances holds 254; list "
            "fewer in classes, or give a folder of maps",
            dataset->path.text, dataset->category_count);
    if (dataset->category_count >= (size_t)dataset->seg_classes)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "%s: maps that are derived from its instances reach the value %zu, and seg_classes is %d; "
            "raise that, or leave it out",
            dataset->path.text, dataset->category_count, dataset->seg_classes);
    return CP_OK;
}

/* Finds the pixel of each cell, as OpenCV's INTER_NEAREST does, and the first cell at or past each pixel. */
static void lay_axis(int side, int cell_count, int *pixels, int *cells)
{
    double step = 1 / ((double)cell_count / side);
    int pixel = 0;
    for (int cell = 0; cell < cell_count; cell++) {
        pixels[cell] = CP_MIN(cp_floor(cell * step), side - 1);
        while (pixel <= pixels[cell])
            cells[pixel++] = cell;
    }
    while (pixel <= side)
        cells[pixel++] = cell_count;
}

typedef struct {
    const cp_semantic_scratch *scratch;
    cp_sample *sample;
    uint8_t *plane;
    size_t plane_width;
} painter;

/* What to paint: one value, or the map of `image`, which must be the one last read. */
typedef struct {
    uint8_t value;
    const cp_image *image;
    cp_affine back;
    const cp_layer *remapped; /* if not NULL, each cell is traced back through this layer's remaps */
} ink;

/* With the tie broken in the image's own frame, so that a mirrored sample has the mirrored map. */
static inline size_t nearest_pixel(double position, int side)
{
    position += CP_PIXEL_MIDDLE - 0.5;
    return (size_t)(int)CP_CLAMP(position, 0, side - 1);
}

static void trace_cells(const painter *p, const ink *with, int cell_row, int first, int past)
{
    const cp_semantic_scratch *scratch = p->scratch;
    const cp_image_info *info = &with->remapped->image->info;
    uint8_t *row = p->plane + (size_t)cell_row * p->plane_width;
    for (int cell = first; cell < past; cell++) {
        cp_point at = {.x = scratch->pixels[ACROSS][cell] + 0.5, .y = scratch->pixels[DOWN][cell_row] + 0.5};
        if (!cp_layer_trace_point(with->remapped, &at))
            continue;
        size_t pixel =
            nearest_pixel(at.y, info->height) * (size_t)info->width + nearest_pixel(at.x, info->width);
        row[cell] = with->image ? scratch->source[pixel] : with->value;
    }
}

static void paint_run(const painter *p, const ink *with, int cell_row, int start, int end)
{
    const cp_semantic_scratch *scratch = p->scratch;
    uint8_t *row = p->plane + (size_t)cell_row * p->plane_width;
    int first = scratch->cells[ACROSS][start], past = scratch->cells[ACROSS][end];
    if (with->remapped) {
        trace_cells(p, with, cell_row, first, past);
        return;
    }
    if (!with->image) {
        memset(row + first, with->value, (size_t)(past - first));
        return;
    }
    const cp_affine back = with->back;
    const int width = with->image->info.width, height = with->image->info.height;
    const int *columns = scratch->pixels[ACROSS];
    const uint8_t *source = scratch->source;
    double y = scratch->pixels[DOWN][cell_row] + 0.5;
    for (int cell = first; cell < past; cell++) {
        cp_point at = cp_affine_apply(back, (cp_point){columns[cell] + 0.5, y});
        row[cell] = source[nearest_pixel(at.y, height) * (size_t)width + nearest_pixel(at.x, width)];
    }
}

static void paint_region(const painter *p, const ink *with, const cp_region *region)
{
    cp_rect all = cp_rect_intersect(cp_box_pixels(region->bounds), cp_sample_canvas(p->sample));
    for (int row = p->scratch->cells[DOWN][all.y1]; row < p->scratch->cells[DOWN][all.y2]; row++) {
        cp_rect run = cp_rect_intersect(cp_region_row(region, p->scratch->pixels[DOWN][row]), all);
        paint_run(p, with, row, run.x1, run.x2);
    }
}

static void paint_bitmap(const painter *p, const ink *with, cp_bitmap bitmap)
{
    for (int row = p->scratch->cells[DOWN][bitmap.rect.y1]; row < p->scratch->cells[DOWN][bitmap.rect.y2];
         row++)
        for (int start, end = bitmap.rect.x1;
             cp_bitmap_next_in_row(&bitmap, p->scratch->pixels[DOWN][row], &start, &end);)
            paint_run(p, with, row, start, end);
}

/* Paints the cells in which the layer is visible. */
static void paint_layer(const painter *p, ink *with, const cp_layer *layer)
{
    cp_sample *sample = p->sample;
    with->remapped = layer->before ? layer : NULL;
    if (layer->role == CP_LAYER_SHOWN) {
        paint_region(p, with, &layer->visible);
        return;
    }
    for (const cp_instance *instance = sample->instances;
         instance < sample->instances + sample->instance_count; instance++)
        if (instance->pasted_by && cp_layer_of(sample, instance) == layer)
            paint_bitmap(p, with, cp_instance_draw_cover(sample, instance, layer, cp_sample_canvas(sample)));
}

/* A box without a shape holds both object and background, so it is ignored. */
static uint8_t value_of(const cp_instance *instance)
{
    const cp_annotation *annotation = instance->annotation;
    if (instance->state != CP_LABELLED)
        return instance->state == CP_IGNORED ? CP_SEG_IGNORED : BACKGROUND;
    return annotation->shape_kind == CP_SHAPE_NONE ? CP_SEG_IGNORED : (uint8_t)(annotation->label + 1);
}

/* A pixel keeps its first value. Labels go before what is ignored, since they say more, and later instances
 * before earlier ones. */
static void derive_layer(const painter *p, const cp_layer *layer)
{
    cp_sample *sample = p->sample;
    paint_layer(p, &(ink){.value = BACKGROUND}, layer);
    cp_bitmap painted = cp_bitmap_clear(p->scratch->painted, cp_sample_canvas(sample));
    for (int ignored = 0; ignored < 2; ignored++) {
        cp_sample_begin_sweep(sample);
        for (int i = sample->instance_count - 1; i >= 0; i--) {
            const cp_instance *instance = &sample->instances[i];
            ink with = {.value = value_of(instance)};
            if (cp_layer_of(sample, instance) != layer || with.value == BACKGROUND ||
                (with.value == CP_SEG_IGNORED) != ignored)
                continue;
            cp_bitmap pixels = cp_outline_pixels(sample, instance);
            cp_bitmap_paint(&pixels, &painted, false);
            cp_bitmap_paint(&painted, &pixels, true);
            paint_bitmap(p, &with, pixels);
        }
    }
}

cp_status cp_semantic_render(const cp_semantic_scratch *scratch, const cp_pipeline *pipeline,
                             cp_sample *sample, cp_decoder *decoder, uint8_t *plane, cp_size plane_size,
                             cp_error *error)
{
    const cp_dataset *dataset = sample->origin.dataset;
    const painter p = {
        .scratch = scratch, .sample = sample, .plane = plane, .plane_width = (size_t)plane_size.width};
    memset(plane, CP_SEG_IGNORED, p.plane_width * (size_t)plane_size.height);
    lay_axis(sample->width, cp_semantic_side(pipeline, sample->width), scratch->pixels[ACROSS],
             scratch->cells[ACROSS]);
    lay_axis(sample->height, cp_semantic_side(pipeline, sample->height), scratch->pixels[DOWN],
             scratch->cells[DOWN]);
    const cp_image *read = NULL;
    for (const cp_layer *layer = sample->layers; layer < sample->layers + sample->layer_count; layer++) {
        if ((layer->role != CP_LAYER_SHOWN && layer->role != CP_LAYER_PASTED) ||
            cp_box_empty(layer->visible.bounds))
            continue;
        if (!dataset->seg_maps) {
            derive_layer(&p, layer);
            continue;
        }
        if (layer->image != read)
            CP_TRY(cp_seg_map_read(dataset, layer->image, decoder, scratch->source, error));
        read = layer->image;
        paint_layer(&p, &(ink){.image = layer->image, .back = cp_affine_inverse(layer->map)}, layer);
    }
    return CP_OK;
}
