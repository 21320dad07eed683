#include "loader/epoch.h"

#include <stdlib.h>
#include <string.h>

/* ---- The list ---- */

static bool passes_filters(const cp_image *image, const cp_loader_options *options)
{
    return (image->count || !options->filter_empty_gt) &&
           CP_MIN(image->info.width, image->info.height) >= options->min_size;
}

typedef struct {
    uint32_t images; /* that have the class */
    const cp_image *last;
} class_tally;

/* Returns how many images pass. */
static size_t apply_filters(const cp_dataset *dataset, const cp_loader_options *options, class_tally *classes,
                            cp_epoch_list *list)
{
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        bool passes = passes_filters(image, options);
        list->filtered_images += !passes;
        for (uint32_t k = 0; k < image->count; k++) {
            const cp_annotation *annotation = cp_image_annotation(dataset, image, k);
            class_tally *tally = &classes[annotation->label];
            list->filtered_instances += !passes && !annotation->crowd;
            tally->images += passes && tally->last != image;
            tally->last = image;
        }
    }
    return dataset->usable_count - list->filtered_images;
}

/* The repeat factor of its rarest class, rounded up (Gupta et al., LVIS). */
static size_t repeats_of(const cp_dataset *dataset, const cp_image *image, const class_tally *classes,
                         size_t passed, double threshold)
{
    size_t fewest = passed;
    for (uint32_t k = 0; k < image->count; k++)
        fewest = CP_MIN(fewest, classes[cp_image_annotation(dataset, image, k)->label].images);
    return (size_t)fmax(ceil(sqrt(threshold / ((double)fewest / (double)passed))), 1);
}

/* While `list->images` is NULL, it only counts. */
static void add_images(const cp_dataset *dataset, const cp_loader_options *options,
                       const class_tally *classes, size_t passed, cp_epoch_list *list)
{
    list->count = 0;
    for (size_t i = 0; i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        if (!passes_filters(image, options))
            continue;
        size_t copies =
            repeats_of(dataset, image, classes, passed, options->oversample_thr) * (size_t)options->repeat;
        for (size_t n = 0; list->images && n < copies; n++)
            list->images[list->count + n] = dataset->usable[i];
        list->count += copies;
    }
}

/* The list wraps round, so that all ranks have as many. */
static size_t share_of_a_rank(const cp_epoch_list *list, const cp_loader_options *options)
{
    return (list->count + (size_t)options->world_size - 1) / (size_t)options->world_size;
}

/* Room for the epoch's order, and for one unfinished batch of each orientation. */
static size_t grouping_entries(const cp_epoch_list *list, const cp_loader_options *options)
{
    return options->group_by_aspect_ratio ? share_of_a_rank(list, options) + 2 * (size_t)options->batch_size
                                          : 0;
}

static size_t balancing_entries(const cp_loader_options *options, int views)
{
    bool balances =
        options->balance_ranks && options->world_size > 1 && !options->group_by_aspect_ratio && views == 1;
    return balances ? ((size_t)options->batch_size + 1) * (size_t)options->world_size : 0;
}

/* An image without instances counts as one, so that it is still seen. */
static double weight_of(const cp_dataset *dataset, const cp_image *image, cp_sample_by sample_by)
{
    if (sample_by == CP_SAMPLE_BY_AREA)
        return (double)cp_rect_area(cp_image_canvas(image));
    double instances = 0;
    for (uint32_t i = 0; i < image->count; i++)
        instances += !cp_image_annotation(dataset, image, i)->crowd;
    return fmax(instances, 1);
}

/* The image at this fraction of the cumulative weights. */
static uint32_t image_at_share(const cp_epoch_list *list, double share)
{
    double wanted = share * list->weight_sums[list->count - 1];
    size_t low = 0, high = list->count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (list->weight_sums[middle] > wanted)
            high = middle;
        else
            low = middle + 1;
    }
    return list->images[low];
}

static cp_status weigh_list(const cp_dataset *dataset, cp_sample_by sample_by, cp_epoch_list *list,
                            cp_error *error)
{
    enum { FEWEST_PARTNERS = 16384 };
    list->partner_count = CP_MAX(list->count, FEWEST_PARTNERS);
    list->weight_sums = cp_alloc(list->count, sizeof *list->weight_sums);
    list->partners = cp_alloc(list->partner_count, sizeof *list->partners);
    if (!list->weight_sums || !list->partners)
        return cp_fail_memory(error, "the epoch's list");
    double sum = 0, weight = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (i == 0 || list->images[i] != list->images[i - 1])
            weight = weight_of(dataset, &dataset->images[list->images[i]], sample_by);
        sum += weight;
        list->weight_sums[i] = sum;
    }
    for (size_t i = 0; i < list->partner_count; i++)
        list->partners[i] = image_at_share(list, ((double)i + 0.5) / (double)list->partner_count);
    list->bytes += list->count * sizeof *list->weight_sums + list->partner_count * sizeof *list->partners;
    return CP_OK;
}

static cp_status fill_list(const cp_dataset *dataset, const cp_loader_options *options, int views,
                           class_tally *classes, cp_epoch_list *list, cp_error *error)
{
    size_t passed = apply_filters(dataset, options, classes, list);
    if (!passed)
        return cp_fail(
            error, CP_ERROR_DATA,
            "%s: filter_empty_gt and min_size leave none of its %zu images; relax them, or check classes",
            dataset->path.text, dataset->usable_count);
    add_images(dataset, options, classes, passed, list);
    list->samples = views == 1 ? list->count
                               : share_of_a_rank(list, options) * (size_t)options->world_size * (size_t)views;
    if (list->samples > INT32_MAX)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "%s: an epoch would have over 2^31 samples; lower repeat or oversample_thr, or use fewer views",
            dataset->path.text);
    if (!(list->images = cp_alloc(list->count, sizeof *list->images)))
        return cp_fail_memory(error, "the epoch's list");
    add_images(dataset, options, classes, passed, list);
    list->bytes = (list->count + grouping_entries(list, options)) * sizeof *list->images +
                  balancing_entries(options, views) * sizeof(cp_keyed);
    return options->sample_by ? weigh_list(dataset, options->sample_by, list, error) : CP_OK;
}

cp_status cp_epoch_list_make(const cp_dataset *dataset, const cp_loader_options *options, int views,
                             cp_epoch_list *list, cp_error *error)
{
    *list = (cp_epoch_list){0};
    class_tally *classes = cp_alloc(dataset->category_count, sizeof *classes);
    cp_status status = classes ? fill_list(dataset, options, views, classes, list, error)
                               : cp_fail_memory(error, "the epoch's list");
    free(classes);
    return status;
}

void cp_epoch_list_free(cp_epoch_list *list)
{
    free(list->images);
    free(list->weight_sums);
    free(list->partners);
}

/* ---- The order ---- */

bool cp_epoch_order_reserve(cp_epoch_order *order)
{
    size_t entries = balancing_entries(order->options, order->sampler->pipeline->views);
    if (entries) {
        order->balancing = cp_alloc(entries, sizeof *order->balancing);
        return order->balancing;
    }
    if (!order->options->group_by_aspect_ratio)
        return true;
    order->grouped = cp_alloc(grouping_entries(order->list, order->options), sizeof *order->grouped);
    return order->grouped;
}

static uint32_t image_at(const cp_epoch_order *order, uint64_t epoch, uint64_t place)
{
    const cp_epoch_list *list = order->list;
    uint32_t entry = cp_sampler_shuffle(order->sampler, (cp_position){epoch, place}, list->count);
    if (!list->weight_sums)
        return list->images[entry];

    /* Systematic sampling: evenly spaced draws, so each epoch gives each image its share to within one. */
    return image_at_share(list, (entry + cp_sampler_offset(order->sampler, epoch)) / (double)list->count);
}

static uint32_t *append(uint32_t *end, const uint32_t *images, size_t count)
{
    memcpy(end, images, count * sizeof *images);
    return end + count;
}

/* As MMDetection's AspectRatioBatchSampler: a batch is complete when either shape has filled one, and what is
 * left of both comes last. */
static void group(cp_epoch_order *order, uint64_t epoch)
{
    const cp_loader_options *options = order->options;
    size_t share = share_of_a_rank(order->list, options), batch = (size_t)options->batch_size,
           filled[2] = {0, 0};
    uint32_t *end = order->grouped, *filling[2] = {end + share, end + share + batch};
    for (size_t i = 0; i < share; i++) {
        uint32_t image = image_at(order, epoch, i * (size_t)options->world_size + (size_t)options->rank);
        bool shape = cp_is_landscape(&order->sampler->dataset->images[image]);
        filling[shape][filled[shape]++] = image;
        if (filled[shape] == batch) {
            end = append(end, filling[shape], batch);
            filled[shape] = 0;
        }
    }
    append(append(end, filling[0], filled[0]), filling[1], filled[1]);
    order->epoch = epoch;
    order->current = true;
}

/* Round by round, the most crowded image left goes to the rank that has the fewest instances. Returns this
 * rank's offset from the step's start. */
static uint32_t balance_round(cp_epoch_order *order, cp_position start, int size, int round)
{
    uint32_t ranks = (uint32_t)order->options->world_size, count = (uint32_t)size * ranks, own = 0;
    cp_keyed *loads = order->balancing, *samples = loads + ranks;
    if (round == 0) {
        for (uint32_t i = 0; i < count; i++) {
            const cp_image *image =
                &order->sampler->dataset->images[image_at(order, start.epoch, start.position + i)];
            samples[i] = (cp_keyed){-(double)image->count, i};
        }
        cp_sort_keyed(samples, count);
        for (uint32_t rank = 0; rank < ranks; rank++)
            loads[rank] = (cp_keyed){0, rank};
    }
    cp_sort_keyed(loads, ranks);
    samples += (size_t)round * ranks;
    for (uint32_t i = 0; i < ranks; i++) {
        loads[i].key -= samples[i].key;
        if (loads[i].index == (uint32_t)order->options->rank)
            own = samples[i].index;
    }
    return own;
}

/* An image's views all go to one rank, which can then merge its results. */
cp_sample_request cp_epoch_request(cp_epoch_order *order, cp_position start, int size, int number)
{
    const cp_loader_options *options = order->options;
    cp_position at = start;
    at.position += order->balancing
                       ? balance_round(order, start, size, number)
                       : (uint64_t)number * (uint64_t)options->world_size + (uint64_t)options->rank;
    uint64_t ranks = (uint64_t)options->world_size, views = (uint64_t)order->sampler->pipeline->views;
    uint64_t of_rank = at.position / ranks;
    if (order->grouped && !(order->current && order->epoch == at.epoch))
        group(order, at.epoch);
    uint32_t image = order->grouped
                         ? order->grouped[of_rank / views]
                         : image_at(order, at.epoch, of_rank / views * ranks + at.position % ranks);
    const cp_epoch_list *list = order->list;
    return (cp_sample_request){.at = at,
                               .image = image,
                               .view = (int)(of_rank % views),
                               .others = list->partners ? list->partners : list->images,
                               .other_count = list->partners ? list->partner_count : list->count,
                               .grouped = order->grouped != NULL};
}
