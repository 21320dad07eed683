/* Each instance in turn claims the RoIs that it overlaps, so nothing grows with the instances. */
#include "model/ops/sample_rois.h"

#include "model/cpu/device.h"
#include "model/cpu/roi_lists.h"
#include "model/cpu/sampler.h"

typedef struct {
    const cd_call *call;
    const cd_sample_rois_settings *settings;
    const cp_batch *batch;

    cd_claim *claims; /* these two are for each RoI */
    float *ious;      /* with the present instance */
    cp_keyed *rooms;  /* these two are for each image */
    int *counts;
} sample_work;

static size_t carve(sample_work *work, const cd_call *call, int images, void *scratch)
{
    cp_carver carver = {.base = scratch, .shared = true};
    work->call = call;
    work->settings = call->node->settings;
    CP_CARVE(&carver, work->claims, (size_t)call->in[0].height);
    CP_CARVE(&carver, work->ious, (size_t)call->in[0].height);
    CP_CARVE(&carver, work->rooms, (size_t)images * cd_sampler_room(&work->settings->sampler));
    CP_CARVE(&carver, work->counts, (size_t)images);
    return carver.used;
}

static size_t scratch_bytes(const cd_call *call)
{
    return carve(&(sample_work){0}, call, call->capacity->training.batch, NULL);
}

/* `ious` has room for each of the image's RoIs. */
static void claim_rois(const cd_roi_candidates *all, int instance, float *ious)
{
    const cd_max_iou_settings *assigner = &all->settings->assigner;
    bool rotated = all->settings->rotated;
    float box[5];
    cd_instance_box(all->batch, instance, rotated, box);
    float best = 0;
    for (int i = 0; i < all->roi_count; i++) {
        float iou = ious[i] = all->rois[i].is_truth ? 0 : cd_roi_iou(box, all->rois[i].box, rotated);
        if (!(iou > 0))
            continue;
        best = CP_MAX(best, iou);
        all->claims[i] = CP_MAX(all->claims[i], cd_claim_by_iou(iou, instance));
    }
    if (!assigner->matches_low_quality || best == 0 || best < assigner->least_iou)
        return;
    for (int i = 0; i < all->roi_count; i++)
        if (ious[i] == best)
            all->claims[i] = CP_MAX(all->claims[i], cd_low_quality_claim(instance));
}

static void offer_candidates(const cd_roi_candidates *all, cd_sampler *sampler)
{
    for (int candidate = 0; candidate < all->instances + all->roi_count; candidate++) {
        cd_sample_kind kind = cd_kind_of_candidate(all, candidate);
        if (kind != CD_SAMPLE_KINDS)
            cd_offer_candidate(sampler, candidate, kind == CD_POSITIVES);
    }
}

static int list_sample(const cd_call *call, const cd_roi_candidates *all, const cd_sampler *sampler)
{
    const int *classes = call->loss_options->class_of_label;
    bool for_masks = all->settings->for_masks;
    cd_roi *rois = cd_share_of_image(call->out, all->image, all->batch->size);
    int count = 0;
    for (size_t i = 0; i < sampler->positives.count; i++) {
        cd_roi roi = cd_roi_of_candidate(all, (int)sampler->positives.items[i].index, classes);
        if (!for_masks || all->batch->has_mask[roi.instance])
            rois[count++] = roi;
    }
    for (size_t i = 0; !for_masks && i < sampler->negatives.count; i++)
        rois[count++] = cd_roi_of_candidate(all, (int)sampler->negatives.items[i].index, classes);
    return count;
}

static int sample_image(const sample_work *work, int image)
{
    const cd_sampler_settings *settings = &work->settings->sampler;
    cd_tensor list = work->call->in[0];
    cd_roi_candidates all = cd_candidates_of_image(work->settings, work->batch, list, work->claims, image);
    float *ious = work->ious + cd_first_roi_of_image(list, image);
    memset(all.claims, 0, (size_t)all.roi_count * sizeof *all.claims);
    for (int i = 0; i < all.instances; i++)
        claim_rois(&all, all.first_instance + i, ious);
    cp_keyed *room = work->rooms + (size_t)image * cd_sampler_room(settings);
    cd_sampler sampler = cd_begin_sampling(settings, work->call, work->batch, image, room);
    offer_candidates(&all, &sampler);
    cd_finish_sampling(&sampler);
    return list_sample(work->call, &all, &sampler);
}

static void forward(cd_device *device, const cd_call *call)
{
    sample_work work = {.batch = device->batch};
    carve(&work, call, work.batch->size, device->scratch);
    PARALLEL_FOR(device)
    for (int image = 0; image < work.batch->size; image++)
        work.counts[image] = sample_image(&work, image);
    cd_join_shares(call->out, work.counts, work.batch->size);
}

const cd_kernel TWIN(cd_cpu_sample_rois) = {
    .operation = "sample_rois", .forward = forward, .scratch_bytes = scratch_bytes};
