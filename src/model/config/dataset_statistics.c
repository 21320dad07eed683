#include "model/config/dataset_statistics.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/sort.h"

enum { MOST_MEASURED = 1 << 16, FEWEST_IMAGES_TO_FIT = 8 };

typedef struct {
    cp_keyed *items;
    size_t count;
} values;

static void add(values *list, double value)
{
    list->items[list->count++].key = value;
}

/* Leaves the list empty. */
static double take_median(values *list)
{
    cp_sort_keyed(list->items, list->count);
    double median = list->items[list->count / 2].key;
    list->count = 0;
    return median;
}

static const cp_image *image_at(const cp_dataset *dataset, size_t usable)
{
    return &dataset->images[dataset->usable[usable]];
}

static double longer_side(const cp_image *image)
{
    return CP_MAX(image->info.width, image->info.height);
}

static double side_of(const cp_annotation *annotation, int axis)
{
    return fmax(annotation->box[axis + 2] - annotation->box[axis], 0.5);
}

static double size_of(const cp_annotation *annotation)
{
    return sqrt(side_of(annotation, 0) * side_of(annotation, 1));
}

static double factor_of(const cd_dataset_statistics *statistics, const cp_image *image)
{
    return statistics->fitted_side ? statistics->fitted_side / longer_side(image) : 1;
}

/* Whether fitting images to one size would at least halve the variance of their objects' log sizes. */
static bool objects_follow_images(const cp_dataset *dataset)
{
    double images = 0, sums[2] = {0}, squares[2] = {0};
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = image_at(dataset, i);
        double mean = 0;
        for (uint32_t k = 0; k < image->count; k++)
            mean += log(size_of(cp_image_annotation(dataset, image, k))) / image->count;
        images += image->count > 0;
        for (int fitted = 0; image->count && fitted < 2; fitted++) {
            double size = mean - fitted * log(longer_side(image));
            sums[fitted] += size;
            squares[fitted] += size * size;
        }
    }
    double plain = squares[0] - sums[0] * sums[0] / images, fitted = squares[1] - sums[1] * sums[1] / images;
    return images >= FEWEST_IMAGES_TO_FIT && plain > 0.01 * images && fitted < plain / 2;
}

static void measure_images(const cp_dataset *dataset, values *list, cd_dataset_statistics *statistics)
{
    size_t stride = dataset->usable_count / MOST_MEASURED + 1;
    for (size_t i = 0; i < dataset->usable_count; i += stride)
        add(list, longer_side(image_at(dataset, i)));
    double side = take_median(list), *medians[] = {&statistics->width, &statistics->height};
    statistics->fitted_side = objects_follow_images(dataset) ? (int)side : 0;
    for (int axis = 0; axis < 2; axis++) {
        for (size_t i = 0; i < dataset->usable_count; i += stride) {
            const cp_image *image = image_at(dataset, i);
            add(list, factor_of(statistics, image) * (axis ? image->info.height : image->info.width));
        }
        *medians[axis] = take_median(list);
    }
    for (size_t i = 0, labelled = 0; i < dataset->usable_count; i++) {
        const cp_image *image = image_at(dataset, i);
        double factor = factor_of(statistics, image),
               pixels = factor * factor * (double)cp_rect_area(cp_image_canvas(image));
        statistics->longest_side = fmax(statistics->longest_side, factor * longer_side(image));
        statistics->pixels += pixels;
        if (image->count && labelled++ % stride == 0)
            add(list, pixels / image->count);
    }
    statistics->room = take_median(list);
}

typedef struct {
    double count, sum, squares;
} leaning; /* of a class: its boxes' log widths over heights */

static void measure_objects(const cp_dataset *dataset, values *list, leaning *classes,
                            cd_dataset_statistics *statistics)
{
    size_t stride = dataset->instance_count / MOST_MEASURED + 1, seen = 0;
    for (size_t i = 0; i < dataset->instance_count + dataset->crowd_count; i++) {
        const cp_annotation *annotation = &dataset->annotations[dataset->grouped[i]];
        if (annotation->crowd || seen++ % stride)
            continue;
        add(list, size_of(annotation) * factor_of(statistics, &dataset->images[annotation->image]));
        double lean = log(side_of(annotation, 0) / side_of(annotation, 1));
        leaning *own = &classes[annotation->label];
        *own = (leaning){own->count + 1, own->sum + lean, own->squares + lean * lean};
    }
    size_t count = list->count;
    statistics->typical = take_median(list);
    statistics->small = list->items[count / 10].key;
    statistics->large = list->items[count * 9 / 10].key;
    statistics->any_way_up = true;
    /* A tenth either way, and three standard errors, so that a rare class does not decide by chance. */
    for (const leaning *own = classes; own < classes + dataset->category_count; own++)
        statistics->any_way_up &= fabs(own->sum) <= 0.1 * own->count + 3 * sqrt(own->squares);
}

cp_status cd_measure_dataset(const cp_dataset *dataset, cd_dataset_statistics *statistics, cp_error *error)
{
    *statistics = (cd_dataset_statistics){0};
    values list = {.items = cp_alloc(MOST_MEASURED, sizeof(cp_keyed))};
    leaning *classes = cp_alloc(dataset->category_count, sizeof *classes);
    bool allocated = list.items && classes;
    if (allocated) {
        measure_images(dataset, &list, statistics);
        measure_objects(dataset, &list, classes, statistics);
    }
    free(list.items);
    free(classes);
    return allocated ? CP_OK : cp_fail_memory(error, "the recipe");
}
