#include "model/config/class_statistics.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/sort.h"
#include "coco/raster.h"
#include "model/config/object_size.h"

/* A class with fewer instances may be a labelling mistake. A larger mask is shrunk to measure it. */
enum { FEWEST_INSTANCES = 3, MOST_MEASURED = 128, DRAWN_SIDE = 1024 };

typedef struct {
    size_t instances, images;
    size_t last_image; /* its number, plus 1 */
    size_t seen, count;
    const cp_annotation *measured[MOST_MEASURED];
} class_sample;

static void count_instances(const cp_dataset *dataset, class_sample *classes)
{
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        for (uint32_t k = 0; k < image->count; k++) {
            const cp_annotation *annotation = cp_image_annotation(dataset, image, k);
            class_sample *own = &classes[annotation->label];
            if (annotation->crowd)
                continue;
            own->instances++;
            own->images += own->last_image != i + 1;
            own->last_image = i + 1;
        }
    }
}

/* Evenly through each class's instances. */
static void choose_instances(const cp_dataset *dataset, class_sample *classes)
{
    for (size_t i = 0; i < dataset->instance_count + dataset->crowd_count; i++) {
        const cp_annotation *annotation = &dataset->annotations[dataset->grouped[i]];
        class_sample *own = &classes[annotation->label];
        if (annotation->crowd)
            continue;
        if (own->seen % (own->instances / MOST_MEASURED + 1) == 0)
            own->measured[own->count++] = annotation;
        own->seen++;
    }
}

/* That of its box, if it has no mask. */
static double area_of(const cp_dataset *dataset, const cp_annotation *annotation, uint64_t *words)
{
    cp_rect extent = cp_annotation_extent(annotation);
    if (cp_rect_empty(extent))
        return cp_box_area(cp_annotation_box(annotation));
    int shrink = cp_divide_up(CP_MAX(cp_rect_width(extent), cp_rect_height(extent)), DRAWN_SIDE);
    cp_rect window = {extent.x1 / shrink, extent.y1 / shrink, extent.x2 / shrink, extent.y2 / shrink};
    if (cp_rect_empty(window))
        return (double)cp_rect_area(extent);
    cp_map map = {.x.scale = 1.0 / shrink, .y.scale = 1.0 / shrink};
    cp_bitmap bitmap = cp_rasterize(cp_annotation_shape(dataset, annotation), map, window, words);
    return (double)cp_bitmap_measure(&bitmap).area * shrink * shrink;
}

static void measure_class(const cp_dataset *dataset, int fitted_side, const class_sample *own, size_t label,
                          uint64_t *words, cd_class_statistics *statistics)
{
    cp_keyed sizes[MOST_MEASURED] = {0}, lengths[MOST_MEASURED] = {0}, thicknesses[MOST_MEASURED] = {0};
    for (size_t i = 0; i < own->count; i++) {
        const cp_annotation *annotation = own->measured[i];
        double factor = cd_fitting_factor(fitted_side, &dataset->images[annotation->image]);
        double width = cd_object_side(annotation, 0);
        double height = cd_object_side(annotation, 1);
        sizes[i].key = factor * cd_object_size(annotation);
        lengths[i].key = factor * fmax(width, height);
        thicknesses[i].key = factor * area_of(dataset, annotation, words) / hypot(width, height);
    }
    cp_sort_keyed(sizes, own->count);
    cp_sort_keyed(lengths, own->count);
    cp_sort_keyed(thicknesses, own->count);
    size_t middle = own->count / 2;
    size_t high = own->count * 9 / 10;
    statistics->smallest = fmin(statistics->smallest, sizes[middle].key);
    statistics->thinnest = fmin(statistics->thinnest, thicknesses[middle].key);
    statistics->largest = fmax(statistics->largest, sizes[high].key);
    if (lengths[high].key > statistics->longest) {
        statistics->longest = lengths[high].key;
        statistics->longest_label = label;
    }
    statistics->rarest_share =
        fmin(statistics->rarest_share, (double)own->images / (double)dataset->usable_count);
}

static void measure_classes(const cp_dataset *dataset, int fitted_side, class_sample *classes,
                            uint64_t *words, cd_class_statistics *statistics)
{
    count_instances(dataset, classes);
    choose_instances(dataset, classes);
    size_t commonest = 0;
    for (size_t label = 0; label < dataset->category_count; label++)
        commonest = CP_MAX(commonest, classes[label].instances);
    for (size_t label = 0; label < dataset->category_count; label++)
        if (classes[label].instances >= CP_MIN(commonest, FEWEST_INSTANCES))
            measure_class(dataset, fitted_side, &classes[label], label, words, statistics);
}

cp_status cd_measure_classes(const cp_dataset *dataset, int fitted_side, cd_class_statistics *statistics,
                             cp_error *error)
{
    *statistics = (cd_class_statistics){.smallest = INFINITY, .thinnest = INFINITY, .rarest_share = 1};
    class_sample *classes = cp_alloc(dataset->category_count, sizeof *classes);
    uint64_t *words = cp_alloc(cp_raster_words(DRAWN_SIDE + 1, DRAWN_SIDE + 1), sizeof *words);
    bool allocated = classes && words;
    if (allocated)
        measure_classes(dataset, fitted_side, classes, words, statistics);
    free(classes);
    free(words);
    return allocated ? CP_OK : cp_fail_memory(error, "the recipe");
}
