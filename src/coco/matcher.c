#include "coco/matcher.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/rotated_box.h"

const cp_object **cp_sorted_objects(const cp_objects *objects, size_t first, size_t count,
                                    int (*compare)(const void *, const void *))
{
    const cp_object **all = cp_alloc(count, sizeof(const cp_object *));
    if (!all)
        return NULL;
    for (size_t i = 0; i < count; i++)
        all[i] = &objects->items[first + i];
    qsort(all, count, sizeof(const cp_object *), compare);
    return all;
}

static int compare_truths(const void *left, const void *right)
{
    const cp_object *a = *(const cp_object *const *)left, *b = *(const cp_object *const *)right;
    return a->category != b->category ? CP_ORDER(a->category, b->category) : CP_ORDER(a, b);
}

int cp_compare_detections(const void *left, const void *right)
{
    const cp_object *a = *(const cp_object *const *)left, *b = *(const cp_object *const *)right;
    if (a->category != b->category)
        return CP_ORDER(a->category, b->category);
    return a->score != b->score ? CP_ORDER(b->score, a->score) : CP_ORDER(a, b);
}

static bool fit_truths(cp_matcher *m)
{
    m->rboxes = cp_alloc(m->truth_count, sizeof *m->rboxes);
    bool fitted = m->rboxes != NULL;
    for (size_t i = 0; fitted && i < m->truth_count; i++)
        fitted = cp_object_rbox(&m->request->truth->objects, m->truths[i], &m->fitter, m->rboxes[i]);
    return fitted;
}

cp_status cp_matcher_open(cp_matcher *m, const cp_match_request *request, cp_matching *matching,
                          cp_error *error)
{
    const cp_truth *truth = request->truth;
    const size_t *starts = truth->objects.image_starts + request->image;
    size_t count = starts[1] - starts[0];
    *m = (cp_matcher){.request = request,
                      .matching = matching,
                      .truths = cp_sorted_objects(&truth->objects, starts[0], count, compare_truths),
                      .masks = cp_alloc(count, sizeof(cp_column_mask)),
                      .truth_count = count,
                      .pool.canvas = cp_truth_canvas(&truth->images[request->image]),
                      .scratch = cp_alloc(count, sizeof(uint32_t))};
    bool allocated = m->truths && m->masks && m->scratch;
    for (int kind = 0; kind < CP_KINDS; kind++) {
        m->trees[kind].objects = cp_alloc(count, sizeof(cp_match_node));
        m->trees[kind].nodes = cp_alloc(count, 2 * sizeof(cp_match_node));
        allocated &= m->trees[kind].objects && m->trees[kind].nodes;
    }
    if (allocated && request->rotated)
        allocated = fit_truths(m);
    return allocated ? CP_OK : cp_fail_memory(error, "the evaluation");
}

void cp_matcher_free(cp_matcher *m)
{
    free(m->truths);
    free(m->masks);
    for (int kind = 0; kind < CP_KINDS; kind++) {
        free(m->trees[kind].objects);
        free(m->trees[kind].nodes);
    }
    free(m->scratch);
    free(m->rboxes);
    cp_rectangle_fitter_free(&m->fitter);
    free(m->profile.sums);
    cp_mask_pool_free(&m->pool);
}

cp_status cp_matcher_prepare(cp_matcher *m, const cp_object *object, bool is_truth, cp_column_mask mask,
                             cp_match_item *item, cp_error *error)
{
    CP_TRY(cp_progress_poll(m->request->stop, error));
    *item = (cp_match_item){.mask = mask};
    if (m->pool.failed || !cp_mask_profile_take(&m->profile, &m->pool, &mask))
        return cp_fail_memory(error, "the evaluation");
    cp_rect extent = mask.extent;
    const double of_mask[4] = {extent.x1, extent.y1, cp_rect_width(extent), cp_rect_height(extent)};
    memcpy(item->box, object->has_box ? object->box : of_mask, sizeof item->box);
    double box_area = item->box[2] * item->box[3];
    item->area[CP_MASKS] = object->shape_kind == CP_SHAPE_NONE ? box_area : (double)mask.pixels;
    item->area[CP_BOXES] = object->has_box && !is_truth ? box_area : item->area[CP_MASKS];
    if (is_truth && isfinite(object->area))
        item->area[CP_BOXES] = item->area[CP_MASKS] = object->area;
    return CP_OK;
}

cp_status cp_matcher_prepare_rotated(cp_matcher *m, const cp_object *detection, cp_error *error)
{
    CP_TRY(cp_progress_poll(m->request->stop, error));
    if (!cp_object_rbox(m->request->detections, detection, &m->fitter, m->found_rbox))
        return cp_fail_memory(error, "the evaluation");
    m->found_axis = cp_turned_box_of(m->found_rbox).along;
    return CP_OK;
}

cp_envelope cp_matcher_envelope(const cp_matcher *m, const cp_match_item *item, int kind, bool crowd)
{
    return kind == CP_BOXES ? cp_box_envelope(item->box, crowd) : cp_mask_envelope(&m->profile, crowd);
}

static double box_iou(const void *context, const cp_match_node *leaf)
{
    const cp_matcher *m = context;
    return cp_box_iou(m->found.box, &leaf->envelope);
}

static double mask_iou(const void *context, const cp_match_node *leaf)
{
    const cp_matcher *m = context;
    const cp_column_mask *truth = &m->masks[m->first_in_trees + leaf->last];
    int64_t shared = cp_shared_pixels(&m->pool, &m->found.mask, truth), own = m->found.mask.pixels;
    return (double)shared / (double)(leaf->envelope.crowds ? own : own + truth->pixels - shared);
}

static double rotated_iou(const void *context, const cp_match_node *leaf)
{
    const cp_matcher *m = context;
    const float *own = m->found_rbox;
    const float *truth = m->rboxes[m->first_in_trees + leaf->last];
    if (leaf->envelope.crowds)
        return cp_rotated_overlap(own, truth) / ((double)own[2] * own[3]);
    return cp_rotated_iou(own, truth);
}

static double rotated_bound(const void *context, const cp_envelope *group)
{
    const cp_matcher *m = context;
    return cp_rotated_iou_bound(m->found_rbox, m->found_axis, group);
}

static double box_bound(const void *context, const cp_envelope *group)
{
    return cp_box_iou_bound(((const cp_matcher *)context)->found.box, group);
}

static double mask_bound(const void *context, const cp_envelope *group)
{
    return cp_mask_iou_bound(&((const cp_matcher *)context)->profile, group);
}

cp_detection_query cp_matcher_query(const cp_matcher *m, int kind)
{
    if (kind == CP_ROTATED_BOXES)
        return (cp_detection_query){.bound = rotated_bound, .iou = rotated_iou, .context = m};
    if (kind == CP_BOXES)
        return (cp_detection_query){.bound = box_bound, .iou = box_iou, .context = m};
    return (cp_detection_query){.bound = mask_bound, .iou = mask_iou, .context = m};
}
