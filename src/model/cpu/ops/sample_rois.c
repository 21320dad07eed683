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

/* One image's part of the input and of the batch. */
typedef struct {
    int image;
    int first_roi, end_roi;
    int first_instance, instances;
} image_part;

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

static void claim_rois(const sample_work *work, image_part part, int instance)
{
    const cd_max_iou_settings *assigner = &work->settings->assigner;
    const cd_roi *rois = cd_rois_of(work->call->in[0]);
    bool rotated = work->settings->rotated;
    float box[5];
    cd_instance_box(work->batch, instance, rotated, box);
    float best = 0;
    for (int i = part.first_roi; i < part.end_roi; i++) {
        float iou = work->ious[i] = rois[i].is_truth ? 0 : cd_roi_iou(box, rois[i].box, rotated);
        if (!(iou > 0))
            continue;
        best = CP_MAX(best, iou);
        work->claims[i] = CP_MAX(work->claims[i], cd_claim_by_iou(iou, instance));
    }
    if (!assigner->matches_low_quality || best == 0 || best < assigner->least_iou)
        return;
    for (int i = part.first_roi; i < part.end_roi; i++)
        if (work->ious[i] == best)
            work->claims[i] = CP_MAX(work->claims[i], cd_low_quality_claim(instance));
}

static void offer_candidates(const sample_work *work, image_part part, cd_sampler *sampler)
{
    for (int i = 0; i < part.instances; i++)
        cd_offer_candidate(sampler, i, true);
    for (int i = part.first_roi; i < part.end_roi; i++) {
        const cd_roi *roi = &cd_rois_of(work->call->in[0])[i];
        int instance = cd_instance_of_claim(work->claims[i], &work->settings->assigner);
        bool is_negative = instance == CD_NEGATIVE && !roi->is_truth &&
                           !cd_roi_is_ignored(work->batch, roi, work->settings->rotated);
        if (instance >= 0 || is_negative)
            cd_offer_candidate(sampler, part.instances + i - part.first_roi, instance >= 0);
    }
}

static cd_roi roi_of_candidate(const sample_work *work, image_part part, int candidate)
{
    cd_roi roi = {.image = part.image, .is_truth = candidate < part.instances};
    if (roi.is_truth) {
        roi.instance = part.first_instance + candidate;
        cd_instance_box(work->batch, roi.instance, work->settings->rotated, roi.box);
    } else {
        int number = part.first_roi + candidate - part.instances;
        roi.instance = cd_instance_of_claim(work->claims[number], &work->settings->assigner);
        memcpy(roi.box, cd_rois_of(work->call->in[0])[number].box, sizeof roi.box);
    }
    if (roi.instance >= 0)
        roi.label = work->call->loss_options->class_of_label[work->batch->labels[roi.instance]];
    return roi;
}

static int list_sample(const sample_work *work, image_part part, const cd_sampler *sampler)
{
    bool for_masks = work->settings->for_masks;
    cd_roi *rois = cd_share_of_image(work->call->out, part.image, work->batch->size);
    int count = 0;
    for (size_t i = 0; i < sampler->positives.count; i++) {
        cd_roi roi = roi_of_candidate(work, part, (int)sampler->positives.items[i].index);
        if (!for_masks || work->batch->has_mask[roi.instance])
            rois[count++] = roi;
    }
    for (size_t i = 0; !for_masks && i < sampler->negatives.count; i++)
        rois[count++] = roi_of_candidate(work, part, (int)sampler->negatives.items[i].index);
    return count;
}

static int sample_image(const sample_work *work, int image)
{
    const cd_sampler_settings *settings = &work->settings->sampler;
    const int32_t *offsets = work->batch->offsets + image;
    image_part part = {.image = image,
                       .first_roi = cd_first_roi_of_image(work->call->in[0], image),
                       .end_roi = cd_first_roi_of_image(work->call->in[0], image + 1),
                       .first_instance = offsets[0],
                       .instances = offsets[1] - offsets[0]};
    for (int i = part.first_roi; i < part.end_roi; i++)
        work->claims[i] = 0;
    for (int instance = offsets[0]; instance < offsets[1]; instance++)
        claim_rois(work, part, instance);
    cp_keyed *room = work->rooms + (size_t)image * cd_sampler_room(settings);
    cd_sampler sampler = cd_begin_sampling(settings, work->call, work->batch, image, room);
    offer_candidates(work, part, &sampler);
    cd_finish_sampling(&sampler);
    return list_sample(work, part, &sampler);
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
