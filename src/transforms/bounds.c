#include "transforms/bounds.h"

#include "coco/slide_index.h"

cp_bounds cp_image_bounds(const cp_dataset *dataset, const cp_image *image, bool with_masks)
{
    cp_size size = {image->info.width, image->info.height};
    cp_bounds bounds = {.least = size,
                        .most = size,
                        .min_scale = 1,
                        .room = {.instances = image->count, .layers = 1, .nodes = 1},
                        .deferred = image->slide_index,
                        .with_masks = with_masks};
    cp_spans *spans = &bounds.spans;
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        cp_rect both = cp_annotation_reach(annotation);
        double span = CP_MAX(cp_rect_width(both), cp_rect_height(both));
        spans->longest = CP_MAX(spans->longest, span);
        bounds.max_instances += !annotation->crowd;
        if (!with_masks || annotation->crowd || annotation->shape_kind == CP_SHAPE_NONE)
            continue;
        spans->count++;
        spans->sum += span;
        spans->squares += span * span;
    }
    if (bounds.deferred)
        bounds.room.instances = bounds.max_instances = 0;
    bounds.max_masks = with_masks ? bounds.max_instances : 0;
    cp_bounds_fit_to_size(&bounds);
    return bounds;
}

void cp_bounds_take_instances(cp_bounds *bounds)
{
    if (!bounds->deferred)
        return;
    /* Sides are rounded when they are resized, and the window is widened to whole pixels. */
    double side = (CP_MAX(bounds->most.width, bounds->most.height) + 1) / bounds->min_scale + 2;
    size_t count = cp_slide_most_found(bounds->deferred, side);
    size_t instances = CP_MIN(count, bounds->deferred->instances);
    bounds->room.instances = CP_MAX(bounds->room.instances, count);
    bounds->max_instances = CP_MAX(bounds->max_instances, instances);
    bounds->max_masks = CP_MAX(bounds->max_masks, bounds->with_masks ? instances : 0);
    bounds->deferred = NULL;
    cp_bounds_fit_to_size(bounds);
}

static void include_extremes(cp_bounds *bounds, const cp_bounds *other)
{
    bounds->min_scale = CP_MIN(bounds->min_scale, other->min_scale);
    bounds->spans.longest = CP_MAX(bounds->spans.longest, other->spans.longest);
    bounds->largest_drawn = cp_size_larger(bounds->largest_drawn, other->largest_drawn);
    bounds->largest_picture = cp_size_larger(bounds->largest_picture, other->largest_picture);
    bounds->largest_remapped = cp_size_larger(bounds->largest_remapped, other->largest_remapped);
}

void cp_bounds_include(cp_bounds *bounds, const cp_bounds *other)
{
    include_extremes(bounds, other);
    bounds->deferred = bounds->deferred ? bounds->deferred : other->deferred;
    bounds->least = cp_size_smaller(bounds->least, other->least);
    bounds->most = cp_size_larger(bounds->most, other->most);
    bounds->max_instances = CP_MAX(bounds->max_instances, other->max_instances);
    bounds->max_masks = CP_MAX(bounds->max_masks, other->max_masks);
    bounds->spans.count = CP_MAX(bounds->spans.count, other->spans.count);
    bounds->spans.sum = CP_MAX(bounds->spans.sum, other->spans.sum);
    bounds->spans.squares = CP_MAX(bounds->spans.squares, other->spans.squares);
    bounds->room.instances = CP_MAX(bounds->room.instances, other->room.instances);
    bounds->room.layers = CP_MAX(bounds->room.layers, other->room.layers);
    bounds->room.nodes = CP_MAX(bounds->room.nodes, other->room.nodes);
}

static void add_times(size_t *total, size_t more, size_t count)
{
    *total = cp_size_add(*total, cp_size_mul(more, count));
}

void cp_bounds_add(cp_bounds *bounds, const cp_bounds *partner, size_t count)
{
    include_extremes(bounds, partner);
    add_times(&bounds->max_instances, partner->max_instances, count);
    add_times(&bounds->max_masks, partner->max_masks, count);
    add_times(&bounds->room.instances, partner->room.instances, count);
    add_times(&bounds->room.layers, partner->room.layers, count);
    add_times(&bounds->room.nodes, partner->room.nodes, count);
    bounds->spans.count += (double)count * partner->spans.count;
    bounds->spans.sum += (double)count * partner->spans.sum;
    bounds->spans.squares += (double)count * partner->spans.squares;
}

void cp_bounds_scale(cp_bounds *bounds, double least, double most)
{
    bounds->min_scale *= least;
    bounds->spans.longest *= most;
    bounds->spans.sum *= most;
    bounds->spans.squares *= most * most;
}

void cp_bounds_widen(cp_bounds *bounds, double pixels)
{
    cp_spans *spans = &bounds->spans;
    spans->longest += pixels;
    spans->squares += 2 * pixels * spans->sum + pixels * pixels * spans->count;
    spans->sum += pixels * spans->count;
}

void cp_bounds_bake(cp_bounds *bounds)
{
    add_times(&bounds->room.layers, 1, 1);
    bounds->largest_picture = cp_size_larger(bounds->largest_picture, bounds->most);
}

/* A span that starts and ends within pixels touches two more. */
static cp_size largest_instance(const cp_bounds *bounds)
{
    int side = cp_to_side(bounds->spans.longest + 2);
    return cp_size_smaller((cp_size){side, side}, bounds->most);
}

void cp_bounds_fit_to_size(cp_bounds *bounds)
{
    bounds->spans.longest = CP_MIN(bounds->spans.longest, CP_MAX(bounds->most.width, bounds->most.height));
    if (!bounds->deferred)
        bounds->largest_drawn = cp_size_larger(bounds->largest_drawn, largest_instance(bounds));
}

size_t cp_bounds_packed_bytes(const cp_bounds *bounds, int stride)
{
    /* A mask of span s has at most r = (s + more) / stride rows, each of at most r / 8 + 1 bytes. */
    const cp_spans *spans = &bounds->spans;
    double more = 2 + stride, rows = (spans->sum + more * spans->count) / stride,
           squared = (spans->squares + 2 * more * spans->sum + more * more * spans->count) / stride / stride;
    cp_size largest = largest_instance(bounds);
    size_t by_largest = cp_size_mul(cp_packed_bytes((cp_rect){0, 0, cp_divide_up(largest.width, stride),
                                                              cp_divide_up(largest.height, stride)}),
                                    bounds->max_masks);
    return squared / 8 + rows < (double)by_largest ? (size_t)(squared / 8 + rows) : by_largest;
}
