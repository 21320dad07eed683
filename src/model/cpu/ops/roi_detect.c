#include "model/ops/roi_detect.h"

#include "model/cpu/device.h"
#include "model/cpu/nms.h"
#include "model/cpu/shortlist.h"

typedef struct {
    float *powers; /* of one RoI's logits */
    cp_keyed *order;
    cd_scored_box *pool;
    cd_nms_work nms;
} detect_work;

static size_t carve(detect_work *work, const cd_call *call, void *scratch)
{
    cp_carver carver = {.base = scratch, .shared = true};
    size_t candidates = (size_t)call->capacity->candidates;
    CP_CARVE(&carver, work->powers, (size_t)call->in[CD_BOX_LOGITS].channels);
    CP_CARVE(&carver, work->order, 2 * candidates);
    CP_CARVE(&carver, work->pool, candidates);
    cd_carve_nms(&work->nms, &carver, candidates);
    return carver.used;
}

static size_t scratch_bytes(const cd_call *call)
{
    return carve(&(detect_work){0}, call, NULL);
}

static float mean_logit(const cd_call *call, int roi, int label)
{
    float sum = 0;
    for (int stage = CD_BOX_LOGITS; stage < call->node->input_count; stage++)
        sum += cd_get(call->in[stage], roi, 0, label);
    return sum / (float)(call->node->input_count - CD_BOX_LOGITS);
}

static void offer_classes(const cd_call *call, int roi, float *powers, cd_shortlist *best)
{
    int classes = call->in[CD_BOX_LOGITS].channels - 1;
    float largest = -INFINITY;
    for (int k = 0; k <= classes; k++) {
        powers[k] = mean_logit(call, roi, k);
        largest = fmaxf(largest, powers[k]);
    }
    float total = 0;
    for (int k = 0; k <= classes; k++) {
        powers[k] = expf(powers[k] - largest);
        total += powers[k];
    }
    for (int k = 0; k < classes; k++)
        cd_offer(best, -(powers[k] / total), (uint32_t)roi * (uint32_t)classes + (uint32_t)k);
}

static bool decode(const cd_call *call, cp_keyed candidate, cd_scored_box *found)
{
    const cd_roi_coder *coder = call->node->settings;
    uint32_t classes = (uint32_t)call->in[CD_BOX_LOGITS].channels - 1;
    *found = (cd_scored_box){.score = (float)-candidate.key,
                             .label = (int)(candidate.index % classes),
                             .prior = (int)(candidate.index / classes)};
    float deltas[CD_MOST_DELTAS];
    int first = cd_first_delta_of_class(coder, call->in[CD_BOX_DELTAS], found->label);
    cd_get_channels(call->in[CD_BOX_DELTAS], found->prior, 0, first, cd_roi_delta_count(coder), deltas);
    const cd_roi *roi = &cd_rois_of(call->in[CD_BOX_ROIS])[found->prior];
    return cd_decode_detection(coder, roi, deltas, call->detect_options, found);
}

static void forward(cd_device *device, const cd_call *call)
{
    const cd_detect_options *options = call->detect_options;
    detect_work work;
    carve(&work, call, device->scratch);
    cd_shortlist best = cd_shortlist_in(work.order, (size_t)options->candidates);
    best.bound = -options->score_threshold;
    for (int roi = 0; roi < *cd_list_count(call->in[CD_BOX_ROIS]); roi++)
        offer_classes(call, roi, work.powers, &best);
    cd_cut_shortlist(&best, best.limit);
    int count = 0;
    for (size_t i = 0; i < best.count; i++)
        count += decode(call, best.items[i], &work.pool[count]);
    *cd_list_count(call->out) = cd_nms(&work.nms, work.pool, count, options, cd_list_items(call->out));
}

const cd_kernel TWIN(cd_cpu_roi_detect) = {
    .operation = "roi_detect", .forward = forward, .scratch_bytes = scratch_bytes};
