#include "model/cpu/candidates.h"

#include "model/cpu/nms.h"
#include "model/cpu/shortlist.h"
#include "model/ops/loss_math.h"

typedef struct {
    cp_keyed *order; /* of one level */
    cd_scored_box *pool;
    cd_nms_work nms;
} detect_work;

static size_t carve(detect_work *work, void *scratch, const cd_call *call, int levels)
{
    cp_carver carver = {.base = scratch, .shared = true};
    size_t candidates = (size_t)call->capacity->candidates;
    CP_CARVE(&carver, work->order, 2 * candidates);
    CP_CARVE(&carver, work->pool, (size_t)levels * candidates);
    cd_carve_nms(&work->nms, &carver, (size_t)levels * candidates);
    return carver.used;
}

size_t cd_detection_scratch_bytes(const cd_call *call, int levels)
{
    return carve(&(detect_work){0}, NULL, call, levels);
}

size_t cd_best_logits(cd_tensor logits, int image, float least, size_t limit, cp_keyed *order)
{
    cd_shortlist best = cd_shortlist_in(order, limit);
    best.bound = -least;
    uint32_t index = 0;
    for (int pixel = 0; pixel < logits.height * logits.width; pixel++)
        for (int k = 0; k < logits.channels; k++)
            cd_offer(&best, -cd_get(logits, image, pixel, k), index++);
    cd_cut_shortlist(&best, limit);
    return best.count;
}

void cd_detect_in_levels(const cd_device *device, const cd_call *call, int levels, int priors,
                         cd_decode_fn *decode)
{
    const cd_detect_options *options = call->detect_options;
    detect_work work;
    carve(&work, device->scratch, call, levels);
    uint32_t channels = (uint32_t)call->in[0].channels;
    uint32_t classes = channels / (uint32_t)priors;
    float least = logf(options->score_threshold / (1 - options->score_threshold));
    int count = 0;
    int first_cell = 0;
    for (int level = 0; level < levels; level++) {
        size_t best = cd_best_logits(call->in[level], 0, least, (size_t)options->candidates, work.order);
        for (const cp_keyed *item = work.order; item < work.order + best; item++) {
            cd_scored_box found = {.score = cd_sigmoid((float)-item->key),
                                   .label = (int)(item->index % classes),
                                   .level = level};
            decode(call, first_cell + (int)(item->index / channels), (int)(item->index % channels / classes),
                   &found);
            if (cd_clip_box(&found, options))
                work.pool[count++] = found;
        }
        first_cell += (int)cd_tensor_pixels(call->in[level]);
    }
    *cd_list_count(call->out) = cd_nms(&work.nms, work.pool, count, options, cd_list_items(call->out));
}
