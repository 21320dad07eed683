#include "model/cpu/sampler.h"

cd_sampler cd_begin_sampling(const cd_sampler_settings *settings, const cd_call *call, const cp_batch *batch,
                             int image, cp_keyed *room)
{
    size_t positives = (size_t)settings->positives;
    return (cd_sampler){.settings = settings,
                        .random = cd_sampler_random(settings, call->loss_options->random, batch, image),
                        .positives = cd_shortlist_in(room, positives),
                        .negatives = cd_shortlist_in(room + 2 * positives, (size_t)settings->samples)};
}

static void take_in_order(cd_shortlist *list, size_t most)
{
    cd_cut_shortlist(list, most);
    for (size_t i = 0; i < list->count; i++)
        list->items[i].key = 0;
    cp_sort_keyed(list->items, list->count);
}

void cd_finish_sampling(cd_sampler *sampler)
{
    take_in_order(&sampler->positives, (size_t)sampler->settings->positives);
    take_in_order(&sampler->negatives, (size_t)sampler->settings->samples - sampler->positives.count);
}
