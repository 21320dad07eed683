/* From the head to detections: the best candidates of each level, then NMS within each class. */
#include "model/cpu/kernels.h"
#include "model/cpu/nms.h"

typedef struct {
    cd_mask_inputs mask_inputs; /* `detect` fills these for the calls to `mask` that follow it */
    cp_keyed *order;
    cd_scored_box *pool;
    cd_nms_work nms;
    cd_logit_grid grid;
    cd_run *runs; /* of one column */
} detect_work;

static size_t take(detect_work *work, void *workspace, const cd_capacity *capacity)
{
    cp_carver carver = {workspace, .shared = true};
    int stride = cd_mask_stride(capacity->graph), rows = capacity->predicting.height / stride;
    size_t columns = (size_t)(capacity->predicting.width / stride), pixels = (size_t)rows * columns;
    CP_CARVE(&carver, work->mask_inputs.planes, CD_MASK_INPUTS * pixels);
    CP_CARVE(&carver, work->order, 2 * (size_t)capacity->candidates);
    CP_CARVE(&carver, work->pool, CD_LEVELS * (size_t)capacity->candidates);
    cd_nms_take(&work->nms, &carver, CD_LEVELS * (size_t)capacity->candidates);
    CP_CARVE(&carver, work->grid.logits, pixels);
    CP_CARVE(&carver, work->grid.firsts, columns);
    CP_CARVE(&carver, work->grid.lasts, columns);
    CP_CARVE(&carver, work->runs, (size_t)cd_most_runs_in_column(rows));
    return carver.used;
}

size_t cd_detect_workspace(const cd_capacity *capacity)
{
    return take(&(detect_work){0}, NULL, capacity);
}

static detect_work work_for(const cd_device *device, const cd_head *head)
{
    detect_work work = {
        .mask_inputs = {.height = head->mask_features.height, .width = head->mask_features.width},
        .grid = {.width = head->mask_features.width, .height = head->mask_features.height}};
    take(&work, device->workspace, &device->capacity);
    return work;
}

/* `order` has room for twice the limit, and is cut back to the best whenever it fills. */
static size_t best_of_level(cd_tensor scores, float threshold, size_t limit, cp_keyed *order)
{
    float least = logf(threshold / (1 - threshold));
    size_t count = 0;
    for (int pixel = 0; pixel < scores.height * scores.width; pixel++) {
        for (int k = 0; k < scores.channels; k++) {
            float logit = *cd_element(scores, 0, pixel, k);
            if (!(logit > least))
                continue;
            order[count++] = (cp_keyed){-logit, (uint32_t)pixel * (uint32_t)scores.channels + (uint32_t)k};
            if (count == 2 * limit) {
                cp_sort_keyed(order, count);
                count = limit;
                least = (float)-order[limit - 1].key;
            }
        }
    }
    cp_sort_keyed(order, count);
    return CP_MIN(count, limit);
}

static size_t gather_candidates(const detect_work *work, const cd_head *head,
                                const cd_detect_options *options)
{
    size_t count = 0;
    for (int level = 0, first_prior = 0; level < CD_LEVELS;
         first_prior += (int)cd_tensor_pixels(head->scores[level++])) {
        uint32_t classes = (uint32_t)head->scores[level].channels;
        size_t best = best_of_level(head->scores[level], options->score_threshold,
                                    (size_t)options->candidates, work->order);
        for (const cp_keyed *item = work->order; item < work->order + best; item++) {
            cd_scored_box *found = &work->pool[count];
            *found = (cd_scored_box){.score = cd_sigmoid((float)-item->key),
                                     .label = (int)(item->index % classes),
                                     .prior = first_prior + (int)(item->index / classes)};
            cd_decode_box(head, 0, cd_prior_at(head, found->prior), found->box);
            count += cd_clip_box(found, options);
        }
    }
    return count;
}

int cd_cpu_detect(cd_device *device, const cd_head *head, const cd_detect_options *options,
                  cd_scored_box *found)
{
    detect_work work = work_for(device, head);
    cd_gather_mask_inputs(&work.mask_inputs, head, 0);
    size_t count = gather_candidates(&work, head, options);
    return cd_nms(&work.nms, work.pool, (int)count, options, found);
}

void cd_cpu_mask(cd_device *device, const cd_head *head, int prior, const cd_mask_frame *frame, cp_rle *rle)
{
    detect_work work = work_for(device, head);
    cp_rect cells = cd_frame_cells(frame, &work.grid);
    float kernel[CD_KERNEL_FLOATS];
    cd_gather_kernel(head, 0, cd_prior_at(head, prior), kernel);
    device->kernels->mask_logits(&work.mask_inputs, kernel, cd_prior_at(head, prior), cells,
                                 work.grid.logits);
    for (int x = cells.x1; x < cells.x2; x++)
        cd_find_column_span(&work.grid, cells, x, frame->threshold);
    for (int x = frame->within.x1; x < frame->within.x2; x++)
        cd_add_runs(rle, frame, work.runs, cd_column_runs(&work.grid, frame, x, work.runs));
}
