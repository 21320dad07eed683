#include "coco/object_matching.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "coco/object_set.h"

/* Two of the tree's settings at an IoU of 0.5. A truth can be taken once at each. */
enum { OWN_CLASS = 0, OTHER_CLASS = CP_THRESHOLDS };

typedef struct {
    cp_matcher *m;
    int kind; /* what is compared */
    cp_match_tree *tree;
    cp_object_set set;
    cp_rle rle;
    cp_runs runs;

    cp_detection_query any_class;
    uint32_t category; /* of the object at hand */
    int setting;
} object_matcher;

static bool has_mask(const cp_object *object)
{
    return object->shape_kind != CP_SHAPE_NONE;
}

static int kind_to_compare(const cp_matcher *m)
{
    const cp_match_request *request = m->request;
    int boxes = request->rotated ? CP_ROTATED_BOXES : CP_BOXES;
    for (size_t i = 0; i < m->truth_count; i++)
        if (!m->truths[i]->crowd && !has_mask(m->truths[i]))
            return boxes;
    for (size_t i = 0; i < request->count; i++)
        if (!has_mask(&request->detections->items[request->first + i]))
            return boxes;
    return request->truth_has_masks ? CP_MASKS : boxes;
}

static cp_box corners_within(const double box[4], cp_rect canvas)
{
    return cp_box_clip(cp_box_of_xywh(box), cp_box_of_rect(canvas));
}

static cp_status find_envelope(object_matcher *o, size_t number, cp_envelope *envelope, cp_error *error)
{
    cp_matcher *m = o->m;
    const cp_object *object = m->truths[number];
    if (o->kind == CP_ROTATED_BOXES) {
        *envelope = cp_rotated_envelope(m->rboxes[number], object->crowd);
        return CP_OK;
    }
    if (o->kind == CP_MASKS && !has_mask(object)) { /* a crowd region, which stands for all its box */
        cp_runs_from_rect(&o->runs, cp_box_pixels(corners_within(object->box, m->pool.canvas)));
        m->masks[number] = cp_mask_pool_add_runs(&m->pool, &o->runs);
    }
    cp_match_item truth;
    CP_TRY(cp_matcher_prepare(m, object, true, m->masks[number], &truth, error));
    *envelope = cp_matcher_envelope(m, &truth, o->kind, object->crowd);
    return CP_OK;
}

static cp_status add_truth(object_matcher *o, size_t number, cp_error *error)
{
    cp_match_node *node = &o->tree->objects[number];
    *node = (cp_match_node){0};
    CP_TRY(find_envelope(o, number, &node->envelope, error));
    if (o->m->truths[number]->crowd)
        node->open[CP_IGNORED_TRUTH] = 1 << OWN_CLASS;
    else
        node->open[CP_COUNTED] = 1 << OWN_CLASS | 1 << OTHER_CLASS;
    return CP_OK;
}

static double bound_of_any_class(const void *context, const cp_envelope *group)
{
    const object_matcher *o = context;
    return o->any_class.bound(o->any_class.context, group);
}

static double iou_in_setting(const void *context, const cp_match_node *leaf)
{
    const object_matcher *o = context;
    bool own_class = o->m->truths[leaf->last]->category == o->category;
    return own_class == (o->setting == OWN_CLASS) ? o->any_class.iou(o->any_class.context, leaf) : 0;
}

static cp_match take_truth(object_matcher *o, int setting)
{
    cp_detection_query query = {.bound = bound_of_any_class, .iou = iou_in_setting, .context = o};
    o->setting = setting;
    return cp_match_tree_take_at(o->tree, &query, setting);
}

/* `object` is the matcher's `found`. One that lies on a crowd region gets no verdict. */
static void judge(object_matcher *o, const cp_found_object *object)
{
    cp_matcher *m = o->m;
    o->category = (uint32_t)object->label;
    cp_match match = take_truth(o, OWN_CLASS);
    if (match.standing == CP_IGNORED_TRUTH)
        return;
    bool hit = match.standing == CP_COUNTED;
    bool has_other_classes = m->truth_count && (m->truths[0]->category != o->category ||
                                                m->truths[m->truth_count - 1]->category != o->category);
    if (!hit && has_other_classes)
        match = take_truth(o, OTHER_CLASS);
    cp_verdict *verdict = &m->matching->verdicts[m->matching->verdict_count++];
    *verdict = (cp_verdict){.score = object->score,
                            .iou = match.iou,
                            .extent = object->extent,
                            .category = o->category,
                            .hit = hit};
    if (object->rotated)
        memcpy(verdict->rbox, object->rbox, sizeof verdict->rbox);
    if (match.standing == CP_COUNTED)
        verdict->truth = m->truths[match.object];
}

static cp_status offer(object_matcher *o, const cp_object *detection, cp_error *error)
{
    cp_matcher *m = o->m;
    CP_TRY(cp_progress_poll(m->request->stop, error));
    bool uses_mask = has_mask(detection) && m->request->truth_has_masks;
    cp_column_mask mask = {0};
    if (uses_mask || !detection->has_box)
        mask = cp_mask_pool_add(&m->pool, cp_object_shape(m->request->detections, detection));
    if (uses_mask)
        cp_mask_pool_to_rle(&m->pool, &mask, &o->rle);
    if (m->pool.failed || o->rle.failed)
        return cp_fail_memory(error, "the evaluation");
    cp_found_object object = {
        .box =
            detection->has_box ? corners_within(detection->box, m->pool.canvas) : cp_box_of_rect(mask.extent),
        .score = detection->score,
        .label = (int)detection->category,
        .rotated = m->request->rotated,
    };
    if (object.rotated) {
        CP_TRY(cp_matcher_prepare_rotated(m, detection, error));
        memcpy(object.rbox, m->found_rbox, sizeof object.rbox);
    }
    size_t index = o->set.count;
    CP_TRY(cp_object_set_offer(&o->set, object, uses_mask ? &o->rle : NULL, error));
    if (o->set.count == index)
        return CP_OK;

    if (o->kind == CP_MASKS && o->set.items[index].area != mask.pixels) { /* better objects took some */
        CP_TRY(cp_object_set_load(&o->set, index, &o->runs, error));
        mask = cp_mask_pool_add_runs(&m->pool, &o->runs);
    }
    CP_TRY(cp_matcher_prepare(m, detection, false, mask, &m->found, error));
    judge(o, &o->set.items[index]);
    return CP_OK;
}

static cp_status match_objects(object_matcher *o, const cp_object **best_first, cp_error *error)
{
    cp_matcher *m = o->m;
    const cp_match_request *request = m->request;
    m->first_in_trees = 0;
    for (size_t i = 0; i < m->truth_count; i++)
        CP_TRY(add_truth(o, i, error));
    cp_match_tree_build(o->tree, (uint32_t)m->truth_count, m->scratch);
    cp_size size = {.width = m->pool.canvas.x2, .height = m->pool.canvas.y2};
    CP_TRY(cp_object_set_begin(&o->set, size, request->count, error));
    size_t runs_of_truths = m->pool.run_count;
    for (size_t i = 0; i < request->count && best_first[i]->score >= request->least_object_score; i++) {
        CP_TRY(offer(o, best_first[i], error));
        m->pool.run_count = runs_of_truths;
    }
    return CP_OK;
}

static int compare_scores(const void *left, const void *right)
{
    const cp_object *a = *(const cp_object *const *)left;
    const cp_object *b = *(const cp_object *const *)right;
    return a->score != b->score ? CP_ORDER(b->score, a->score) : CP_ORDER(a, b);
}

cp_status cp_match_objects(cp_matcher *m, cp_error *error)
{
    const cp_match_request *request = m->request;
    if (!request->count)
        return CP_OK;
    int kind = kind_to_compare(m);
    object_matcher o = {.m = m,
                        .kind = kind,
                        .tree = &m->trees[kind == CP_MASKS ? CP_MASKS : CP_BOXES],
                        .any_class = cp_matcher_query(m, kind)};
    const cp_object **best_first =
        cp_sorted_objects(request->detections, request->first, request->count, compare_scores);
    m->matching->verdicts = cp_alloc(request->count, sizeof(cp_verdict));
    cp_status status = best_first && m->matching->verdicts ? match_objects(&o, best_first, error)
                                                           : cp_fail_memory(error, "the evaluation");
    free(best_first);
    cp_object_set_free(&o.set);
    free(o.rle.lengths);
    free(o.runs.items);
    return status;
}
