#include "model/config/dataset_statistics.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/sort.h"
#include "coco/slide_index.h"
#include "model/config/object_size.h"

enum { MOST_MEASURED = 1 << 16, FEWEST_IMAGES_TO_FIT = 8, SLIDE_PART_SIDE = 4096 };

typedef struct {
    cp_keyed *items;
    size_t count;
} values;

static void add(values *list, double value)
{
    list->items[list->count++].key = value;
}

/* Sorts the items, and sets the count to zero for the list's next use. */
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

typedef struct {
    double count, sum, squares;
} moments;

static void add_to_moments(moments *all, double value)
{
    all->count++;
    all->sum += value;
    all->squares += value * value;
}

static double squared_deviations(moments all)
{
    return all.squares - all.sum * all.sum / all.count;
}

/* Whether fitting images to one size would at least halve the variance of their objects' log sizes. */
static bool objects_follow_images(const cp_dataset *dataset)
{
    moments plain = {0};
    moments fitted = {0};
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = image_at(dataset, i);
        if (!image->count)
            continue;
        double mean = 0;
        for (uint32_t k = 0; k < image->count; k++)
            mean += log(cd_object_size(cp_image_annotation(dataset, image, k))) / image->count;
        add_to_moments(&plain, mean);
        add_to_moments(&fitted, mean - log(longer_side(image)));
    }
    double spread = squared_deviations(plain);
    return plain.count >= FEWEST_IMAGES_TO_FIT && spread > 0.01 * plain.count &&
           squared_deviations(fitted) < spread / 2;
}

static double median_side(const cp_dataset *dataset, const cd_dataset_statistics *statistics, int axis,
                          size_t stride, values *list)
{
    for (size_t i = 0; i < dataset->usable_count; i += stride) {
        const cp_image *image = image_at(dataset, i);
        add(list, cd_fitting_factor(statistics->fitted_side, image) *
                      (axis ? image->info.height : image->info.width));
    }
    return take_median(list);
}

static void measure_images(const cp_dataset *dataset, values *list, cd_dataset_statistics *statistics)
{
    size_t stride = dataset->usable_count / MOST_MEASURED + 1;
    for (size_t i = 0; i < dataset->usable_count; i += stride)
        add(list, longer_side(image_at(dataset, i)));
    double side = take_median(list);
    statistics->fitted_side = objects_follow_images(dataset) ? (int)side : 0;
    statistics->width = median_side(dataset, statistics, 0, stride, list);
    statistics->height = median_side(dataset, statistics, 1, stride, list);
    size_t labelled = 0;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = image_at(dataset, i);
        double factor = cd_fitting_factor(statistics->fitted_side, image);
        double pixels = factor * factor * (double)cp_rect_area(cp_image_canvas(image));
        statistics->longest_side = fmax(statistics->longest_side, factor * longer_side(image));
        statistics->pixels += pixels;
        if (!image->count)
            continue;
        statistics->least_pixels_per_object =
            fmin(statistics->least_pixels_per_object, pixels / image->count);
        if (labelled % stride == 0)
            add(list, pixels / image->count);
        labelled++;
    }
    statistics->pixels_per_object = take_median(list);
}

/* Whether a class's mean log aspect ratio is within 0.1 of zero, plus three standard errors, so that a rare
 * class does not decide by chance. */
static bool is_as_wide_as_tall(moments log_aspects)
{
    return fabs(log_aspects.sum) <= 0.1 * log_aspects.count + 3 * sqrt(log_aspects.squares);
}

/* `log_aspects` has zeros for each class. */
static void measure_objects(const cp_dataset *dataset, values *list, moments *log_aspects,
                            cd_dataset_statistics *statistics)
{
    size_t stride = dataset->instance_count / MOST_MEASURED + 1;
    size_t seen = 0;
    for (size_t i = 0; i < dataset->instance_count + dataset->crowd_count; i++) {
        const cp_annotation *annotation = &dataset->annotations[dataset->grouped[i]];
        if (annotation->crowd)
            continue;
        if (seen % stride == 0) {
            add(list, cd_object_size(annotation) *
                          cd_fitting_factor(statistics->fitted_side, &dataset->images[annotation->image]));
            add_to_moments(&log_aspects[annotation->label],
                           log(cd_object_side(annotation, 0) / cd_object_side(annotation, 1)));
        }
        seen++;
    }
    size_t count = list->count;
    statistics->typical = take_median(list);
    statistics->small = list->items[count / 10].key;
    statistics->large = list->items[count * 9 / 10].key;
    statistics->any_way_up = true;
    for (size_t label = 0; label < dataset->category_count; label++)
        statistics->any_way_up &= is_as_wide_as_tall(log_aspects[label]);
}

cp_status cd_measure_dataset(const cp_dataset *dataset, cd_dataset_statistics *statistics, cp_error *error)
{
    *statistics = (cd_dataset_statistics){.least_pixels_per_object = INFINITY};
    values list = {.items = cp_alloc(MOST_MEASURED, sizeof(cp_keyed))};
    moments *log_aspects = cp_alloc(dataset->category_count, sizeof *log_aspects);
    bool allocated = list.items && log_aspects;
    if (allocated) {
        measure_images(dataset, &list, statistics);
        measure_objects(dataset, &list, log_aspects, statistics);
    }
    free(list.items);
    free(log_aspects);
    if (!allocated)
        return cp_fail_memory(error, "the recipe");
    return cd_measure_classes(dataset, statistics->fitted_side, &statistics->classes, error);
}

int64_t cd_most_image_pixels(const cp_dataset *dataset)
{
    int64_t most = 0;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = image_at(dataset, i);
        cp_rect counted = cp_image_canvas(image);
        if (cp_image_is_slide(&image->info))
            counted = cp_rect_intersect(counted, (cp_rect){0, 0, SLIDE_PART_SIDE, SLIDE_PART_SIDE});
        most = CP_MAX(most, cp_rect_area(counted));
    }
    return most;
}

size_t cd_most_image_instances(const cp_dataset *dataset)
{
    size_t most = 0;
    for (const cp_image *image = dataset->images; image < dataset->images + dataset->image_count; image++) {
        size_t count =
            image->slide_index ? cp_slide_most_found(image->slide_index, SLIDE_PART_SIDE) : image->count;
        most = CP_MAX(most, count);
    }
    return most;
}
