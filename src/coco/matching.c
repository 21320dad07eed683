#include "coco/matching.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* An object, ready to be compared. */
typedef struct {
    double box[4], area[CP_KINDS];
    cp_column_mask mask;
} item;

/* Matches an image one category at a time. The arrays have room for all its true objects. */
typedef struct {
    const cp_match_request *request;
    cp_matching *matching;
    cp_mask_pool pool;
    cp_column_mask *masks; /* of the category's true objects */
    cp_match_tree trees[CP_KINDS];
    uint32_t *scratch;
    item found;              /* the detection at hand */
    cp_mask_profile profile; /* of the mask that was prepared last */
} matcher;

static cp_status prepare(matcher *m, const cp_objects *all, const cp_object *object, item *it,
                         cp_error *error)
{
    bool is_truth = all == &m->request->truth->objects;
    CP_TRY(cp_progress_poll(m->request->stop, error));
    *it = (item){.mask = cp_mask_pool_add(&m->pool, cp_object_shape(all, object))};
    if (m->pool.failed || !cp_mask_profile_take(&m->profile, &m->pool, &it->mask))
        return cp_fail_memory(error, "the evaluation");
    cp_rect extent = it->mask.extent;
    const double of_mask[4] = {extent.x1, extent.y1, cp_rect_width(extent), cp_rect_height(extent)};
    memcpy(it->box, object->has_box ? object->box : of_mask, sizeof it->box);
    it->area[CP_MASKS] =
        object->shape_kind == CP_SHAPE_NONE ? it->box[2] * it->box[3] : (double)it->mask.pixels;
    it->area[CP_BOXES] = object->has_box && !is_truth ? it->box[2] * it->box[3] : it->area[CP_MASKS];
    if (is_truth && isfinite(object->area))
        it->area[CP_BOXES] = it->area[CP_MASKS] = object->area;
    return CP_OK;
}

static double box_iou(const void *context, const cp_match_node *leaf)
{
    const matcher *m = context;
    return cp_box_iou(m->found.box, &leaf->envelope);
}

static double mask_iou(const void *context, const cp_match_node *leaf)
{
    const matcher *m = context;
    const cp_column_mask *truth = &m->masks[leaf->last];
    int64_t shared = cp_shared_pixels(&m->pool, &m->found.mask, truth), own = m->found.mask.pixels;
    return (double)shared / (double)(leaf->envelope.crowds ? own : own + truth->pixels - shared);
}

static double box_bound(const void *context, const cp_envelope *group)
{
    return cp_box_iou_bound(((const matcher *)context)->found.box, group);
}

static double mask_bound(const void *context, const cp_envelope *group)
{
    return cp_mask_iou_bound(&((const matcher *)context)->profile, group);
}

/* The settings whose range of area holds the object. */
static uint64_t settings_in_range(const item *it, int kind)
{
    static const double limits[CP_RANGES][2] = {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}};
    uint64_t settings = 0;
    for (int range = 0; range < CP_RANGES; range++)
        if (it->area[kind] >= limits[range][0] && it->area[kind] <= limits[range][1])
            settings |= (((uint64_t)1 << CP_THRESHOLDS) - 1) << range * CP_THRESHOLDS;
    return settings;
}

static cp_status add_truth(matcher *m, const cp_object *object, uint32_t number, cp_demand *demand,
                           cp_error *error)
{
    item truth;
    CP_TRY(prepare(m, &m->request->truth->objects, object, &truth, error));
    m->masks[number] = truth.mask;
    for (int kind = 0; kind < CP_KINDS; kind++) {
        bool never_counts = object->crowd || (kind == CP_MASKS && object->shape_kind == CP_SHAPE_NONE);
        uint64_t counted = never_counts ? 0 : settings_in_range(&truth, kind);
        m->trees[kind].objects[number] = (cp_match_node){
            .envelope = kind == CP_BOXES ? cp_box_envelope(truth.box, object->crowd)
                                         : cp_mask_envelope(&m->profile, object->crowd),
            .open = {[CP_COUNTED] = counted, [CP_IGNORED_TRUTH] = CP_ALL_SETTINGS & ~counted}};
        for (int range = 0; range < CP_RANGES; range++)
            demand->wanted[kind][range] += (counted >> range * CP_THRESHOLDS & 1) != 0;
    }
    return CP_OK;
}

static cp_status match_detection(matcher *m, const cp_object *object, uint32_t rank, cp_error *error)
{
    const cp_detection_query queries[CP_KINDS] = {
        [CP_BOXES] = {.bound = box_bound, .iou = box_iou, .context = m},
        [CP_MASKS] = {.bound = mask_bound, .iou = mask_iou, .context = m}};
    CP_TRY(prepare(m, m->request->detections, object, &m->found, error));
    cp_outcome *outcome = &m->matching->outcomes[m->matching->outcome_count++];
    *outcome = (cp_outcome){.score = object->score,
                            .category = object->category,
                            .image_order = m->request->truth->images[m->request->image].order,
                            .rank = rank};
    for (int kind = 0; kind < CP_KINDS; kind++) {
        uint64_t matched[CP_STANDINGS];
        cp_match_tree_take(&m->trees[kind], &queries[kind], matched);
        outcome->matched[kind] = matched[CP_COUNTED] | matched[CP_IGNORED_TRUTH];
        uint64_t unmatched = CP_ALL_SETTINGS & ~outcome->matched[kind];
        outcome->ignored[kind] =
            matched[CP_IGNORED_TRUTH] | (unmatched & ~settings_in_range(&m->found, kind));
    }
    m->matching->has_masks |= object->shape_kind != CP_SHAPE_NONE;
    m->pool.run_count = m->found.mask.first_run; /* its mask is needed no more */
    return CP_OK;
}

/* Objects in order, from `next` up to `end`. */
typedef struct {
    const cp_object **all, **next, **end;
} queue;

static uint32_t next_category(const queue *q)
{
    return q->next < q->end ? (*q->next)->category : UINT32_MAX;
}

static cp_status match_category(matcher *m, queue *truths, queue *detections, cp_error *error)
{
    uint32_t category = CP_MIN(next_category(truths), next_category(detections)), count = 0;
    cp_demand demand = {.category = category};
    m->pool.run_count = 0;
    while (next_category(truths) == category)
        CP_TRY(add_truth(m, *truths->next++, count++, &demand, error));
    if (count)
        m->matching->demands[m->matching->demand_count++] = demand;
    for (int kind = 0; kind < CP_KINDS; kind++)
        cp_match_tree_build(&m->trees[kind], count, m->scratch);
    for (uint32_t rank = 0; next_category(detections) == category; rank++, detections->next++)
        if (rank < m->request->max_detections)
            CP_TRY(match_detection(m, *detections->next, rank, error));
    return CP_OK;
}

static int compare_truths(const void *left, const void *right)
{
    const cp_object *a = *(const cp_object *const *)left, *b = *(const cp_object *const *)right;
    return a->category != b->category ? CP_ORDER(a->category, b->category) : CP_ORDER(a, b);
}

static int compare_detections(const void *left, const void *right)
{
    const cp_object *a = *(const cp_object *const *)left, *b = *(const cp_object *const *)right;
    return a->category == b->category && a->score != b->score ? CP_ORDER(b->score, a->score)
                                                              : compare_truths(left, right);
}

/* `all` is NULL if memory runs out. */
static queue sorted_queue(const cp_objects *objects, size_t first, size_t count,
                          int (*compare)(const void *, const void *))
{
    const cp_object **all = cp_alloc(count, sizeof(const cp_object *));
    if (!all)
        return (queue){0};
    for (size_t i = 0; i < count; i++)
        all[i] = &objects->items[first + i];
    qsort(all, count, sizeof(const cp_object *), compare);
    return (queue){.all = all, .next = all, .end = all + count};
}

cp_status cp_match_image(const cp_match_request *request, cp_matching *matching, cp_error *error)
{
    const cp_truth *truth = request->truth;
    const cp_truth_image *image = &truth->images[request->image];
    const size_t *starts = truth->objects.image_starts + request->image;
    size_t count = starts[1] - starts[0];
    queue truths = sorted_queue(&truth->objects, starts[0], count, compare_truths);
    queue detections = sorted_queue(request->detections, request->first, request->count, compare_detections);
    matcher m = {.request = request,
                 .matching = matching,
                 .pool.canvas = cp_truth_canvas(image),
                 .masks = cp_alloc(count, sizeof(cp_column_mask)),
                 .scratch = cp_alloc(count, sizeof(uint32_t))};
    *matching =
        (cp_matching){.outcomes = cp_alloc(request->count, sizeof(cp_outcome)),
                      .demands = cp_alloc(CP_MIN(count, truth->category_ids.count), sizeof(cp_demand))};
    bool allocated =
        truths.all && detections.all && m.masks && m.scratch && matching->outcomes && matching->demands;
    for (int kind = 0; kind < CP_KINDS; kind++) {
        m.trees[kind].objects = cp_alloc(count, sizeof(cp_match_node));
        m.trees[kind].nodes = cp_alloc(count, 2 * sizeof(cp_match_node));
        allocated &= m.trees[kind].objects && m.trees[kind].nodes;
    }
    cp_status status = allocated ? CP_OK : cp_fail_memory(error, "the evaluation");
    while (status == CP_OK && (truths.next < truths.end || detections.next < detections.end))
        status = match_category(&m, &truths, &detections, error);
    free(truths.all);
    free(detections.all);
    free(m.masks);
    for (int kind = 0; kind < CP_KINDS; kind++) {
        free(m.trees[kind].objects);
        free(m.trees[kind].nodes);
    }
    free(m.scratch);
    free(m.profile.sums);
    cp_mask_pool_free(&m.pool);
    return status;
}
