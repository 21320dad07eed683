#include "model/ops/rpn_loss.h"

#include "model/cpu/max_iou.h"
#include "model/cpu/pixel_losses.h"
#include "model/cpu/sampler.h"

typedef struct {
    const cd_call *call;
    const cd_rpn_loss_settings *settings;
    const cp_batch *batch;
    cd_pyramid pyramid;
    size_t anchors; /* of one image */

    /* For each image. */
    cd_claim *claims;
    cp_keyed *rooms;
    cd_sampler *samplers;
} loss_work;

static size_t carve(loss_work *work, const cd_call *call, void *scratch)
{
    cp_carver carver = {.base = scratch, .shared = true};
    size_t images = (size_t)call->in[0].batch;
    work->call = call;
    work->settings = call->node->settings;
    work->pyramid = cd_pyramid_of(call, cd_rpn_levels(call));
    work->anchors = (size_t)cd_pyramid_cells(&work->pyramid) * (size_t)work->settings->coder.anchors.shapes;
    CP_CARVE(&carver, work->claims, images * work->anchors);
    CP_CARVE(&carver, work->rooms, images * cd_sampler_room(&work->settings->sampler));
    CP_CARVE(&carver, work->samplers, images);
    return carver.used;
}

static size_t scratch_bytes(const cd_call *call)
{
    return carve(&(loss_work){0}, call, NULL);
}

static int instance_of_anchor(const loss_work *work, int image, int anchor)
{
    return cd_instance_of_claim(work->claims[(size_t)image * work->anchors + (size_t)anchor],
                                &work->settings->assigner);
}

static void offer_level(const loss_work *work, int image, int level, cd_sampler *sampler)
{
    const cd_pyramid *pyramid = &work->pyramid;
    const cd_anchors *anchors = &work->settings->coder.anchors;
    cp_rect usable[CD_MAX_ANCHOR_SHAPES];
    for (int shape = 0; shape < anchors->shapes; shape++)
        usable[shape] = cd_usable_cells(&work->settings->assigner, pyramid, level, anchors->sides[shape],
                                        work->batch, image);
    int anchor = pyramid->first_cells[level] * anchors->shapes;
    float stride = (float)pyramid->strides[level];
    for (int row = 0; row < pyramid->heights[level]; row++) {
        for (int column = 0; column < pyramid->widths[level]; column++) {
            bool is_ignored =
                cd_is_ignored_at(work->batch, image, (float)column * stride, (float)row * stride);
            cp_rect cell = {column, row, column + 1, row + 1};
            for (int shape = 0; shape < anchors->shapes; shape++, anchor++) {
                int instance = instance_of_anchor(work, image, anchor);
                bool is_negative =
                    instance == CD_NEGATIVE && !is_ignored && cp_rect_contains(usable[shape], cell);
                if (instance >= 0 || is_negative)
                    cd_offer_candidate(sampler, anchor, instance >= 0);
            }
        }
    }
}

/* Returns the number of instances that have no anchor. */
static int sample_image(const loss_work *work, int image)
{
    const cd_rpn_loss_settings *settings = work->settings;
    cd_anchor_assignment assignment = {.settings = &settings->assigner,
                                       .anchors = &settings->coder.anchors,
                                       .pyramid = &work->pyramid,
                                       .batch = work->batch,
                                       .image = image,
                                       .rotated = settings->coder.rotated,
                                       .claims = work->claims + (size_t)image * work->anchors};
    int unmatched = cd_assign_anchors(&assignment);
    cd_sampler *sampler = &work->samplers[image];
    cp_keyed *room = work->rooms + (size_t)image * cd_sampler_room(&settings->sampler);
    *sampler = cd_begin_sampling(&settings->sampler, work->call, work->batch, image, room);
    for (int level = 0; level < work->pyramid.levels; level++)
        offer_level(work, image, level, sampler);
    cd_finish_sampling(sampler);
    return unmatched;
}

static void add_losses_of_anchor(const loss_work *work, int image, int anchor, float scale, double sums[2])
{
    const cd_rpn_loss_settings *settings = work->settings;
    const cd_rpn_coder *coder = &settings->coder;
    int shape = anchor % coder->anchors.shapes;
    int instance = instance_of_anchor(work, image, anchor);
    cd_cell cell = cd_cell_at(&work->pyramid, anchor / coder->anchors.shapes);
    cd_pixel_of_input at = {.input = cell.level, .image = image, .pixel = cell.pixel};
    sums[CD_RPN_LOSS_CLS] +=
        cd_sigmoid_loss(work->call, at, shape, instance >= 0, scale * settings->class_weight);
    if (instance < 0)
        return;

    float anchor_box[4], box[5], targets[CD_MOST_DELTAS];
    cd_anchor_box(coder->anchors.sides[shape], cell.stride, cell.x, cell.y, anchor_box);
    cd_instance_box(work->batch, instance, coder->rotated, box);
    cd_encode_from_anchor(coder, anchor_box, box, targets);
    int count = cd_rpn_delta_count(coder);
    at.input += work->pyramid.levels;
    sums[CD_RPN_LOSS_BBOX] += cd_deltas_loss(work->call, at, count * shape, targets, count, settings->beta,
                                             scale * settings->box_weight);
}

static void backward(cd_device *device, const cd_call *call)
{
    loss_work work = {.batch = device->batch};
    carve(&work, call, device->scratch);
    int unmatched = 0;
    size_t sampled = 0;
#pragma omp parallel for num_threads(device->threads) reduction(+ : unmatched, sampled)
    for (int image = 0; image < work.batch->size; image++) {
        unmatched += sample_image(&work, image);
        sampled += work.samplers[image].positives.count + work.samplers[image].negatives.count;
    }
    device->losses.unmatched = unmatched;

    double normalizer = cd_normalizer_of(device, (double)sampled);
    float scale = (float)(cd_gradient_scale(call->loss_options) / normalizer);
    double sums[2] = {0};
    cd_clear_input_gradients(call);
    for (int image = 0; image < work.batch->size; image++) {
        const cd_shortlist *lists[] = {&work.samplers[image].positives, &work.samplers[image].negatives};
        for (size_t kind = 0; kind < CP_COUNT(lists); kind++)
            for (size_t i = 0; i < lists[kind]->count; i++)
                add_losses_of_anchor(&work, image, (int)lists[kind]->items[i].index, scale, sums);
    }
    double *values = device->losses.values + call->node->first_loss;
    values[CD_RPN_LOSS_CLS] = work.settings->class_weight * sums[CD_RPN_LOSS_CLS] / normalizer;
    values[CD_RPN_LOSS_BBOX] = work.settings->box_weight * sums[CD_RPN_LOSS_BBOX] / normalizer;
}

const cd_kernel TWIN(cd_cpu_rpn_loss) = {
    .operation = "rpn_loss", .backward = backward, .scratch_bytes = scratch_bytes};
