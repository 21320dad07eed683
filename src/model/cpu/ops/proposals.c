/* A thread takes an image at a time. For NMS a candidate's score is its logit, and its class is its level. */
#include "model/ops/proposals.h"

#include <omp.h>

#include "model/cpu/candidates.h"
#include "model/cpu/nms.h"
#include "model/cpu/roi_lists.h"

typedef struct {
    cp_keyed *order; /* of one level */
    cd_scored_box *pool, *winners;
    cd_nms_work nms;
} thread_work;

static const cd_proposals_settings *settings_of(const cd_call *call)
{
    return call->node->settings;
}

static size_t carve_for_thread(thread_work *work, const cd_call *call, void *memory)
{
    cp_carver carver = {.base = memory, .shared = true};
    size_t candidates = (size_t)settings_of(call)->candidates;
    size_t in_all_levels = (size_t)cd_rpn_levels(call) * candidates;
    CP_CARVE(&carver, work->order, 2 * candidates);
    CP_CARVE(&carver, work->pool, in_all_levels);
    CP_CARVE(&carver, work->winners, (size_t)settings_of(call)->most);
    cd_carve_nms(&work->nms, &carver, in_all_levels);
    return cp_size_align(carver.used, 64);
}

/* The threads' memory, and then a count for each image. */
static size_t bytes_of_threads(const cd_call *call)
{
    size_t threads = (size_t)CP_MIN(call->capacity->threads, call->in[0].batch);
    return cp_size_mul(threads, carve_for_thread(&(thread_work){0}, call, NULL));
}

static size_t scratch_bytes(const cd_call *call)
{
    return cp_size_add(bytes_of_threads(call), (size_t)call->in[0].batch * sizeof(int));
}

static bool decode(const cd_call *call, const cd_pyramid *pyramid, const cp_batch *batch, int image,
                   int anchor, float box[5])
{
    const cd_rpn_coder *coder = &settings_of(call)->coder;
    int shape = anchor % coder->anchors.shapes;
    int count = cd_rpn_delta_count(coder);
    cd_cell cell = cd_cell_at(pyramid, anchor / coder->anchors.shapes);
    float anchor_box[4], deltas[CD_MOST_DELTAS];
    cd_anchor_box(coder->anchors.sides[shape], cell.stride, cell.x, cell.y, anchor_box);
    cd_get_channels(call->in[pyramid->levels + cell.level], image, cell.pixel, count * shape, count, deltas);
    const int32_t *size = batch->sizes + 2 * (size_t)image;
    return cd_decode_from_anchor(coder, anchor_box, deltas, size[1], size[0], box);
}

static int fill_pool(const cd_call *call, const cd_pyramid *pyramid, const cp_batch *batch, int image,
                     const thread_work *work)
{
    const cd_proposals_settings *settings = settings_of(call);
    int count = 0;
    for (int level = 0; level < pyramid->levels; level++) {
        size_t best =
            cd_best_logits(call->in[level], image, -INFINITY, (size_t)settings->candidates, work->order);
        int first_anchor = pyramid->first_cells[level] * settings->coder.anchors.shapes;
        for (const cp_keyed *item = work->order; item < work->order + best; item++) {
            cd_scored_box found = {
                .score = (float)-item->key, .label = level, .prior = first_anchor + (int)item->index};
            float box[5];
            if (!decode(call, pyramid, batch, image, found.prior, box))
                continue;
            if (settings->coder.rotated)
                cp_enclosing_box(box, found.box);
            else
                memcpy(found.box, box, sizeof found.box);
            work->pool[count++] = found;
        }
    }
    return count;
}

static int propose(const cd_call *call, const cp_batch *batch, int image, const thread_work *work)
{
    cd_pyramid pyramid = cd_pyramid_of(call, cd_rpn_levels(call));
    cd_detect_options options = {.iou_threshold = settings_of(call)->iou_threshold,
                                 .max_detections = settings_of(call)->most,
                                 .width = batch->width,
                                 .height = batch->height};
    int candidates = fill_pool(call, &pyramid, batch, image, work);
    int count = cd_nms(&work->nms, work->pool, candidates, &options, work->winners);
    cd_roi *rois = cd_share_of_image(call->out, image, batch->size);
    for (int i = 0; i < count; i++) {
        rois[i] = (cd_roi){.image = image, .instance = CD_NONE};
        decode(call, &pyramid, batch, image, work->winners[i].prior, rois[i].box);
    }
    return count;
}

static void forward(cd_device *device, const cd_call *call)
{
    const cp_batch *batch = device->batch;
    char *scratch = device->scratch;
    int *counts = (int *)(scratch + bytes_of_threads(call));
#pragma omp parallel for num_threads(CP_MIN(device->threads, batch->size))
    for (int image = 0; image < batch->size; image++) {
        thread_work work;
        size_t bytes = carve_for_thread(&work, call, NULL);
        carve_for_thread(&work, call, scratch + (size_t)omp_get_thread_num() * bytes);
        counts[image] = propose(call, batch, image, &work);
    }
    cd_join_shares(call->out, counts, batch->size);
}

const cd_kernel TWIN(cd_cpu_proposals) = {
    .operation = "proposals", .forward = forward, .scratch_bytes = scratch_bytes};
