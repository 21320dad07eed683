/* The two losses and their gradients, from one assignment. */
#include "model/ops/retina_loss.h"

#include "model/cpu/max_iou.h"
#include "model/cpu/pixel_losses.h"

typedef struct {
    double of_classes, of_boxes;
} loss_sums;

typedef struct {
    const cd_call *call;
    const cd_retina_loss_settings *settings;
    const cp_batch *batch;
    cd_pyramid pyramid;
    ptrdiff_t cells; /* of one image */
    float scale;     /* of the gradients */

    cd_claim *claims; /* for every anchor of the batch */
    loss_sums *sums;  /* for every cell: they are added in order, so threads do not change the losses */
} loss_work;

static size_t carve(loss_work *work, const cd_call *call, void *scratch)
{
    cp_carver carver = {.base = scratch, .shared = true};
    work->call = call;
    work->settings = call->node->settings;
    work->pyramid = cd_pyramid_of(call, cd_retina_levels(call));
    work->cells = cd_pyramid_cells(&work->pyramid);
    size_t cells = (size_t)call->in[0].batch * (size_t)work->cells;
    CP_CARVE(&carver, work->claims, cells * (size_t)work->settings->anchors.shapes);
    CP_CARVE(&carver, work->sums, cells);
    return carver.used;
}

static size_t scratch_bytes(const cd_call *call)
{
    return carve(&(loss_work){0}, call, NULL);
}

/* Counts the positives and the unmatched instances, and returns this rank's part of N. */
static double assign(cd_device *device, const loss_work *work)
{
    ptrdiff_t anchors = work->cells * work->settings->anchors.shapes;
    int positives = 0, unmatched = 0, without_positives = 0;
#pragma omp parallel for num_threads(device->threads) reduction(+ : positives, unmatched, without_positives)
    for (int image = 0; image < work->batch->size; image++) {
        cd_anchor_assignment assignment = {.settings = &work->settings->assigner,
                                           .anchors = &work->settings->anchors,
                                           .pyramid = &work->pyramid,
                                           .batch = work->batch,
                                           .image = image,
                                           .claims = work->claims + image * anchors};
        unmatched += cd_assign_anchors(&assignment);
        int own = 0;
        for (ptrdiff_t anchor = 0; anchor < anchors; anchor++)
            own += cd_instance_of_claim(assignment.claims[anchor], assignment.settings) >= 0;
        positives += own;
        without_positives += !own;
    }
    device->losses.positives = positives;
    device->losses.unmatched = unmatched;
    return positives + without_positives;
}

/* `own` is CD_NONE for a negative. */
static double class_loss(const loss_work *work, int image, cd_cell cell, int shape, int own)
{
    const cd_retina_loss_settings *settings = work->settings;
    int classes = work->call->in[0].channels / settings->anchors.shapes;
    double sum = 0;
    for (int k = 0; k < classes; k++) {
        int channel = shape * classes + k;
        float logit = cd_get(work->call->in[cell.level], image, cell.pixel, channel);
        float gradient;
        sum += cd_binary_focal_loss(logit, k == own, settings->gamma, settings->alpha, &gradient);
        cd_set(work->call->in_gradient[cell.level], image, cell.pixel, channel,
               work->scale * settings->class_weight * gradient);
    }
    return sum;
}

static double box_loss(const loss_work *work, int image, cd_cell cell, int shape, int instance)
{
    const cd_retina_loss_settings *settings = work->settings;
    cd_pixel_of_input at = {.input = work->pyramid.levels + cell.level, .image = image, .pixel = cell.pixel};
    float anchor[4], targets[4];
    cd_anchor_box(settings->anchors.sides[shape], cell.stride, cell.x, cell.y, anchor);
    cd_encode_deltas(anchor, work->batch->boxes + 4 * (size_t)instance, settings->anchors.delta_stds,
                     targets);
    return cd_deltas_loss(work->call, at, 4 * shape, targets, 4, settings->beta,
                          work->scale * settings->box_weight);
}

/* `number` counts through the batch. */
static loss_sums losses_of_cell(const loss_work *work, ptrdiff_t number)
{
    int image = (int)(number / work->cells);
    int shapes = work->settings->anchors.shapes;
    cd_cell cell = cd_cell_at(&work->pyramid, (int)(number % work->cells));
    bool is_background = cd_cell_is_background(&work->pyramid, cell, work->batch, image);
    loss_sums sums = {0};
    for (int shape = 0; shape < shapes; shape++) {
        int instance = cd_instance_of_claim(work->claims[number * shapes + shape], &work->settings->assigner);
        if (instance == CD_NEGATIVE && is_background)
            sums.of_classes += class_loss(work, image, cell, shape, CD_NONE);
        if (instance < 0)
            continue;
        int own = work->call->loss_options->class_of_label[work->batch->labels[instance]];
        sums.of_classes += class_loss(work, image, cell, shape, own);
        sums.of_boxes += box_loss(work, image, cell, shape, instance);
    }
    return sums;
}

static void backward(cd_device *device, const cd_call *call)
{
    loss_work work = {.batch = device->batch};
    carve(&work, call, device->scratch);
    cd_clear_input_gradients(call);
    double normalizer = cd_normalizer_of(device, assign(device, &work));
    work.scale = (float)(cd_gradient_scale(call->loss_options) / normalizer);

    ptrdiff_t cells = work.batch->size * work.cells;
    PARALLEL_FOR(device)
    for (ptrdiff_t number = 0; number < cells; number++)
        work.sums[number] = losses_of_cell(&work, number);
    loss_sums total = {0};
    for (ptrdiff_t number = 0; number < cells; number++) {
        total.of_classes += work.sums[number].of_classes;
        total.of_boxes += work.sums[number].of_boxes;
    }
    double *values = device->losses.values + call->node->first_loss;
    values[CD_RETINA_LOSS_CLS] = work.settings->class_weight * total.of_classes / normalizer;
    values[CD_RETINA_LOSS_BBOX] = work.settings->box_weight * total.of_boxes / normalizer;
}

const cd_kernel TWIN(cd_cpu_retina_loss) = {
    .operation = "retina_loss", .backward = backward, .scratch_bytes = scratch_bytes};
