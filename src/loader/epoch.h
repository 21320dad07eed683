/* What an epoch holds, and in which order. */
#ifndef CP_LOADER_EPOCH_H
#define CP_LOADER_EPOCH_H

#include "base/sort.h"
#include "loader/sampler.h"

enum { CP_MOST_REPEATS = 1 << 16 };

/* The images that pass the filters, each as often as it is repeated, in the file's order. */
typedef struct {
    uint32_t *images;
    size_t count;
    size_t samples;                             /* of an epoch, over all ranks and views */
    size_t filtered_images, filtered_instances; /* left out */
    size_t bytes;                               /* of this and a cp_epoch_order */

    /* Unless sample_by is by image: the running sum of the entries' weights, and images in those shares for
     * mixing and replacements to draw on. */
    double *weight_sums;
    uint32_t *partners;
    size_t partner_count;
} cp_epoch_list;

#define CP_SAMPLE_BY_NAMES "image", "area", "objects" /* in the order of cp_sample_by */

/* Free the list whatever happens. */
cp_status cp_epoch_list_make(const cp_dataset *dataset, const cp_loader_options *options, int views,
                             cp_epoch_list *list, cp_error *error);
void cp_epoch_list_free(cp_epoch_list *list);

/* One rank's way through the list. Only grouping stores anything: the order of the epoch last asked for. */
typedef struct {
    const cp_epoch_list *list;
    const cp_sampler *sampler;
    const cp_loader_options *options;
    uint32_t *grouped;
    bool current;
    uint64_t epoch;
    cp_keyed *balancing; /* for balance_ranks: one entry for each rank and each sample of a step */
} cp_epoch_order;

/* Allocates `grouped` and `balancing`, if they are needed; free those when done. */
bool cp_epoch_order_reserve(cp_epoch_order *order);

/* Sample `number` of this rank's batch of `size`, in the step at `start`. Ask for them in order. */
cp_sample_request cp_epoch_request(cp_epoch_order *order, cp_position start, int size, int number);

#endif
