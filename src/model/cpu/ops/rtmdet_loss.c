/* The three losses and their gradients, from one assignment. */
#include <string.h>

#include "base/sort.h"
#include "model/cpu/ops/rtmdet/assigner.h"
#include "model/cpu/ops/rtmdet/dynamic_mask.h"
#include "model/cpu/pixel_losses.h"

typedef struct {
    cd_device *device;
    const cd_head *head, *gradients;
    const cd_loss_options *options;
    int priors; /* of one image */

    cd_assigner assigner;
    cd_match *matches;   /* for every prior of the batch */
    cp_keyed *positives; /* indices into `matches` */
    double *partial;     /* for every prior: losses are summed in order, so threads do not change them */
    cd_mask_inputs mask_inputs;
    float *thread_floats; /* THREAD_PLANES for each thread */
} loss_work;

/* Where a thread's planes start. Each has room for the whole map, since a window may be that large. */
enum {
    FEATURE_GRADIENTS = 0,
    SCRATCH = FEATURE_GRADIENTS + CD_PROTOTYPES,
    WINDOW_INPUTS = SCRATCH + CD_MASK_SCRATCH,
    WINDOW_GRADIENTS = WINDOW_INPUTS + CD_MASK_INPUTS,
    THREAD_PLANES = WINDOW_GRADIENTS + CD_PROTOTYPES
};

static size_t carve(loss_work *work, void *scratch, int threads)
{
    cp_carver carver = {.base = scratch, .shared = true};
    cd_tensor features = work->head->mask_features;
    size_t cells = cd_tensor_pixels(features);
    work->priors = cd_head_priors(work->head);
    work->mask_inputs = (cd_mask_inputs){.height = features.height, .width = features.width};
    size_t all = (size_t)features.batch * (size_t)work->priors;
    cd_carve_assigner(&work->assigner, &carver, (size_t)work->priors);
    CP_CARVE(&carver, work->matches, all);
    CP_CARVE(&carver, work->positives, all);
    CP_CARVE(&carver, work->partial, all);
    CP_CARVE(&carver, work->mask_inputs.planes, CD_MASK_INPUTS * cells);
    CP_CARVE(&carver, work->thread_floats, (size_t)threads * THREAD_PLANES * cells);
    return carver.used;
}

static size_t scratch_bytes(const cd_call *call)
{
    cd_head head = cd_head_of(call->in, CD_BOX_OUTPUTS | CD_MASK_OUTPUTS);
    return carve(&(loss_work){.head = &head}, NULL, call->capacity->threads);
}

static double sum_partial(const loss_work *work, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += work->partial[i];
    return sum;
}

static double class_loss(const loss_work *work, float scale)
{
    const cp_batch *batch = work->device->batch;
#pragma omp parallel for schedule(static) num_threads(work->device->threads)
    for (int i = 0; i < batch->size * work->priors; i++) {
        int image = i / work->priors;
        cd_prior prior = cd_prior_at(work->head, i % work->priors);
        cd_match match = work->matches[i];
        work->partial[i] = 0;
        if (match.instance == CD_NONE &&
            (!cd_prior_counts(batch, image, prior) || cd_prior_ignored(batch, work->head, image, prior)))
            continue;
        int own = match.instance == CD_NONE ? CD_NONE
                                            : work->options->class_of_label[batch->labels[match.instance]];
        for (int k = 0; k < work->head->scores[0].channels; k++) {
            float logit = cd_get(work->head->scores[prior.level], image, prior.pixel, k);
            float gradient;
            work->partial[i] += cd_focal_loss(logit, k == own ? match.iou : 0, &gradient);
            cd_set(work->gradients->scores[prior.level], image, prior.pixel, k, scale * gradient);
        }
    }
    return scale * sum_partial(work, batch->size * work->priors);
}

static double box_loss(const loss_work *work, int count, float scale)
{
    double sum = 0;
    for (int i = 0; i < count; i++) {
        int index = (int)work->positives[i].index;
        int image = index / work->priors;
        cd_prior prior = cd_prior_at(work->head, index % work->priors);
        cd_match match = work->matches[index];
        float box[4];
        float by_side[4];
        float weight = CD_BOX_LOSS_WEIGHT * scale * match.iou;
        cd_decode_box(work->head, image, prior, box);
        sum += weight * cd_giou_loss(box, work->device->batch->boxes + 4 * (size_t)match.instance, by_side);
        for (int side = 0; side < 4; side++)
            if (cd_get(work->head->boxes[prior.level], image, prior.pixel, side) > 0)
                cd_set(work->gradients->boxes[prior.level], image, prior.pixel, side,
                       weight * by_side[side] * (side < 2 ? -prior.stride : prior.stride));
    }
    return sum;
}

/* Leaves the positives whose masks count at the front, in order, and returns their number. */
static int choose_masks(const loss_work *work, int count)
{
    int kept = 0;
    for (int i = 0; i < count; i++) {
        uint32_t index = work->positives[i].index;
        if (work->device->batch->has_mask[work->matches[index].instance])
            work->positives[kept++] =
                (cp_keyed){.key = cd_mask_priority(work->options->random, (int)index), .index = index};
    }
    if (work->options->max_masks && kept > work->options->max_masks) {
        cp_sort_keyed(work->positives, (size_t)kept);
        kept = work->options->max_masks;
    }
    for (int i = 0; i < kept; i++)
        work->positives[i].key = 0;
    cp_sort_keyed(work->positives, (size_t)kept);
    return kept;
}

static size_t cell_of(const cd_mask_inputs *map, int plane, int x, int y)
{
    return ((size_t)plane * (size_t)map->height + (size_t)y) * (size_t)map->width + (size_t)x;
}

static cd_mask_inputs copy_window(const cd_mask_inputs *map, cp_rect window, float *planes)
{
    cd_mask_inputs part = {
        .planes = planes, .height = cp_rect_height(window), .width = cp_rect_width(window)};
    for (int plane = 0; plane < CD_MASK_INPUTS; plane++)
        for (int y = window.y1; y < window.y2; y++, planes += part.width)
            memcpy(planes, map->planes + cell_of(map, plane, window.x1, y),
                   (size_t)part.width * sizeof(float));
    return part;
}

static void add_window_gradients(const cd_mask_inputs *map, cp_rect window, const float *from, float *to)
{
    int width = cp_rect_width(window);
    for (int plane = 0; plane < CD_PROTOTYPES; plane++) {
        for (int y = window.y1; y < window.y2; y++, from += width) {
            float *row = to + cell_of(map, plane, window.x1, y);
#pragma omp simd
            for (int x = 0; x < width; x++)
                row[x] += from[x];
        }
    }
}

/* Writes the gradient of the prior's kernel, and adds to the feature gradients in the thread's `planes`. */
static float dice_loss(const loss_work *work, int image, uint32_t index, float scale, float *planes)
{
    const cp_batch *batch = work->device->batch;
    const cd_mask_inputs *map = &work->mask_inputs;
    size_t pixels = cd_tensor_pixels(work->head->mask_features);
    cd_prior prior = cd_prior_at(work->head, (int)index % work->priors);
    int instance = work->matches[index].instance;
    cp_rect window = cd_mask_window(work->options->mask_loss, work->head, batch, instance);
    const int32_t *rect = batch->mask_rects + 4 * (size_t)instance;
    cd_mask_target target = {.rect = {rect[0] - 2 * window.x1, rect[1] - 2 * window.y1, rect[2], rect[3]},
                             .bits = batch->masks + batch->mask_offsets[instance]};
    if (!rect[2])
        target.rect[3] = 0; /* an empty target may lie anywhere */

    cd_mask_inputs inputs = *map;
    float *by_features = planes + FEATURE_GRADIENTS * pixels;
    size_t cells = (size_t)cp_rect_area(window);
    if (cells < pixels) {
        inputs = copy_window(map, window, planes + WINDOW_INPUTS * pixels);
        by_features = memset(planes + WINDOW_GRADIENTS * pixels, 0, CD_PROTOTYPES * cells * sizeof(float));
    }
    float kernel[CD_KERNEL_FLOATS], by_kernel[CD_KERNEL_FLOATS];
    cd_gather_kernel(work->head, image, prior, kernel);
    float loss = TWIN(cd_dice_loss)(&inputs, kernel, prior, target, scale, planes + SCRATCH * pixels,
                                    by_kernel, by_features);
    if (cells < pixels)
        add_window_gradients(map, window, by_features, planes + FEATURE_GRADIENTS * pixels);
    for (int k = 0; k < CD_KERNEL_FLOATS; k++)
        cd_set(work->gradients->kernels[prior.level], image, prior.pixel, k, by_kernel[k]);
    return loss;
}

/* Each planned thread has every nth positive, and its own sum of their feature gradients. */
static void mask_loss_of_image(const loss_work *work, int image, int first, int end, float scale)
{
    size_t pixels = cd_tensor_pixels(work->head->mask_features);
    size_t per_thread = THREAD_PLANES * pixels;
    int shares = work->device->capacity.threads;
    cd_gather_mask_inputs(&work->mask_inputs, work->head, image);
#pragma omp parallel num_threads(work->device->threads)
    {
#pragma omp for schedule(static)
        for (int share = 0; share < shares; share++) {
            float *planes = work->thread_floats + (size_t)share * per_thread;
            memset(planes + FEATURE_GRADIENTS * pixels, 0, CD_PROTOTYPES * pixels * sizeof(float));
            for (int i = first + share; i < end; i += shares)
                work->partial[i] = dice_loss(work, image, work->positives[i].index, scale, planes);
        }
#pragma omp for schedule(static)
        for (int pixel = 0; pixel < (int)pixels; pixel++) {
            for (int k = 0; k < CD_PROTOTYPES; k++) {
                const float *own = work->thread_floats + (size_t)(FEATURE_GRADIENTS + k) * pixels + pixel;
                float sum = 0;
                for (size_t share = 0; share < (size_t)shares; share++)
                    sum += own[share * per_thread];
                cd_set(work->gradients->mask_features, image, pixel, k, sum);
            }
        }
    }
}

static double mask_loss(const loss_work *work, int positives, float loss_scale)
{
    int count = choose_masks(work, positives);
    float scale = CD_MASK_LOSS_WEIGHT * loss_scale / (float)cd_normalizer_of(work->device, count);
    int end = 0;
    for (int first = 0; first < count; first = end) {
        int image = (int)work->positives[first].index / work->priors;
        while (end < count && (int)work->positives[end].index / work->priors == image)
            end++;
        mask_loss_of_image(work, image, first, end, scale);
    }
    return scale * sum_partial(work, count);
}

/* Lists the positives, in the order of their instances, and counts them. Returns the sum of their IoUs. */
static double list_positives(const loss_work *work, cd_losses *losses)
{
    const cp_batch *batch = work->device->batch;
    double total_iou = 0;
    int count = 0;
    for (int i = 0; i < batch->size * work->priors; i++) {
        total_iou += work->matches[i].iou;
        if (work->matches[i].instance != CD_NONE)
            work->positives[count++] = (cp_keyed){.key = work->matches[i].instance, .index = (uint32_t)i};
    }
    cp_sort_keyed(work->positives, (size_t)count);
    losses->positives = count;
    losses->unmatched = batch->instance_count;
    for (int i = 0; i < count; i++)
        if (i == 0 || work->positives[i].key != work->positives[i - 1].key)
            losses->unmatched--;
    return total_iou;
}

static void backward(cd_device *device, const cd_call *call)
{
    const cd_loss_options *options = call->loss_options;
    cd_head head = cd_head_of(call->in, CD_BOX_OUTPUTS | CD_MASK_OUTPUTS);
    cd_head gradients = cd_head_of(call->in_gradient, CD_BOX_OUTPUTS | CD_MASK_OUTPUTS);
    loss_work work = {.device = device, .head = &head, .gradients = &gradients, .options = options};
    carve(&work, device->scratch, call->capacity->threads);
    cd_clear_input_gradients(call);
    for (int image = 0; image < head.mask_features.batch; image++) {
        cd_match *matches = work.matches + (size_t)image * (size_t)work.priors;
        TWIN(cd_assign)(device, &work.assigner, &head, image, options, matches);
    }

    cd_losses *losses = &device->losses;
    double total_iou = list_positives(&work, losses);
    float loss_scale = (float)cd_gradient_scale(options);
    float scale = (float)(loss_scale / cd_normalizer_of(device, total_iou));
    double *values = losses->values + call->node->first_loss;
    values[CD_LOSS_CLS] = class_loss(&work, scale) / loss_scale;
    values[CD_LOSS_BBOX] = box_loss(&work, losses->positives, scale) / loss_scale;
    values[CD_LOSS_MASK] = mask_loss(&work, losses->positives, loss_scale) / loss_scale;
}

const cd_kernel TWIN(cd_cpu_rtmdet_loss) = {
    .operation = "rtmdet_loss", .backward = backward, .scratch_bytes = scratch_bytes};
