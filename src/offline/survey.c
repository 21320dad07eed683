#include "offline/survey.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/memory.h"
#include "coco/raster.h"

enum { MOST_STRIP_PIXELS = 1 << 26 };

typedef struct {
    const cp_dataset *dataset;
    atomic_int_least64_t pixels;
} pixel_count;

static cp_status count_image(void *context, size_t number, int thread, cp_error *error)
{
    (void)thread;
    pixel_count *count = context;
    const cp_dataset *dataset = count->dataset;
    const cp_image *image = &dataset->images[dataset->usable[number]];
    uint64_t *words = NULL;
    size_t capacity = 0;
    int64_t pixels = 0;
    cp_status status = CP_OK;
    for (uint32_t i = 0; i < image->count; i++) {
        const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
        cp_rect extent = cp_annotation_extent(annotation);
        if (annotation->crowd || cp_rect_empty(extent))
            continue;
        /* A region of a slide is drawn in strips, since its bitmap could take gigabytes. */
        int strip = CP_MIN(cp_rect_width(extent), CP_MAX(MOST_STRIP_PIXELS / cp_rect_height(extent), 1));
        if (!CP_GROW(words, capacity, cp_raster_words(strip, cp_rect_height(extent)))) {
            status = cp_fail_memory(error, "a mask");
            break;
        }
        for (int x = extent.x1; x < extent.x2; x += strip) {
            cp_rect window = {x, extent.y1, CP_MIN(x + strip, extent.x2), extent.y2};
            cp_bitmap bitmap =
                cp_rasterize(cp_annotation_shape(dataset, annotation), CP_IDENTITY_MAP, window, words);
            pixels += cp_bitmap_measure(&bitmap).area;
        }
    }
    free(words);
    count->pixels += pixels;
    return status;
}

cp_status cp_count_mask_pixels(const cp_dataset *dataset, int threads, const cp_progress *progress,
                               int64_t *pixels, cp_error *error)
{
    pixel_count count = {.dataset = dataset};
    cp_tasks tasks = {.run = count_image,
                      .context = &count,
                      .count = dataset->usable_count,
                      .threads = cp_thread_count(threads),
                      .progress = progress,
                      .what = "checking masks"};
    CP_TRY(cp_tasks_run(&tasks, error));
    *pixels = count.pixels;
    return CP_OK;
}

static int compare_doubles(const void *a, const void *b)
{
    return CP_ORDER(*(const double *)a, *(const double *)b);
}

/* Sorts the values. */
static cp_spread spread_of(double *values, size_t count)
{
    if (!count)
        return (cp_spread){0};
    qsort(values, count, sizeof *values, compare_doubles);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    double median = (values[count / 2] + values[(count - 1) / 2]) / 2;
    return (cp_spread){.min = values[0],
                       .p10 = values[count / 10],
                       .median = median,
                       .p90 = values[count * 9 / 10],
                       .max = values[count - 1],
                       .mean = sum / (double)count};
}

static void survey_instances(const cp_dataset *dataset, cp_survey *survey, double *sizes)
{
    size_t count = 0;
    for (size_t n = 0; n < dataset->usable_count; n++) {
        const cp_image *image = &dataset->images[dataset->usable[n]];
        for (uint32_t i = 0; i < image->count; i++) {
            const cp_annotation *annotation = cp_image_annotation(dataset, image, i);
            if (annotation->crowd)
                continue;
            double size = sqrt(cp_box_area(cp_annotation_box(annotation)));
            sizes[count++] = size;
            survey->per_image[n]++;
            survey->per_class[annotation->label]++;
            survey->small += size < 32;
            survey->medium += size >= 32 && size < 96;
            survey->large += size >= 96;
            survey->polygons += annotation->shape_kind == CP_SHAPE_POLYGONS;
            survey->rles += annotation->shape_kind == CP_SHAPE_RUNS;
            survey->box_only += annotation->shape_kind == CP_SHAPE_NONE;
        }
    }
    survey->instances = spread_of(survey->per_image, dataset->usable_count);
    survey->object_sizes = spread_of(sizes, count);
}

/* `sizes` has room for all instances, and `ends` a zero for each class. */
static void survey_classes(const cp_dataset *dataset, cp_survey *survey, double *sizes, size_t *ends)
{
    for (size_t label = 1; label < dataset->category_count; label++)
        ends[label] = ends[label - 1] + survey->per_class[label - 1];
    for (size_t i = 0; i < dataset->instance_count + dataset->crowd_count; i++) {
        const cp_annotation *annotation = &dataset->annotations[dataset->grouped[i]];
        if (!annotation->crowd)
            sizes[ends[annotation->label]++] = sqrt(cp_box_area(cp_annotation_box(annotation)));
    }
    for (size_t label = 0; label < dataset->category_count; label++) {
        size_t count = survey->per_class[label];
        survey->class_sizes[label] = spread_of(sizes + ends[label] - count, count);
    }
}

cp_status cp_survey_take(const cp_dataset *dataset, cp_survey *survey, cp_error *error)
{
    size_t images = dataset->usable_count;
    *survey = (cp_survey){.per_image = cp_alloc(images, sizeof(double)),
                          .per_class = cp_alloc(dataset->category_count, sizeof(size_t)),
                          .class_sizes = cp_alloc(dataset->category_count, sizeof(cp_spread))};
    double *values = cp_alloc(CP_MAX(images, dataset->instance_count), sizeof *values);
    size_t *ends = cp_alloc(dataset->category_count, sizeof *ends);
    bool allocated = values && ends && survey->per_image && survey->per_class && survey->class_sizes;
    if (allocated) {
        survey_instances(dataset, survey, values);
        survey_classes(dataset, survey, values, ends);
        for (size_t i = 0; i < images; i++)
            values[i] = dataset->images[dataset->usable[i]].info.width;
        survey->widths = spread_of(values, images);
        for (size_t i = 0; i < images; i++)
            values[i] = dataset->images[dataset->usable[i]].info.height;
        survey->heights = spread_of(values, images);
    }
    free(values);
    free(ends);
    return allocated ? CP_OK : cp_fail_memory(error, "the survey");
}

void cp_survey_free(cp_survey *survey)
{
    free(survey->per_image);
    free(survey->per_class);
    free(survey->class_sizes);
}
