#include "coco/matching.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/object_matching.h"
#include "coco/rotated_ap.h"

/* The settings whose range of area holds the object. */
static uint64_t settings_in_range(const cp_match_item *it, int kind)
{
    static const double limits[CP_RANGES][2] = {{0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}};
    uint64_t settings = 0;
    for (int range = 0; range < CP_RANGES; range++)
        if (it->area[kind] >= limits[range][0] && it->area[kind] <= limits[range][1])
            settings |= (((uint64_t)1 << CP_THRESHOLDS) - 1) << range * CP_THRESHOLDS;
    return settings;
}

static cp_status add_truth(cp_matcher *m, size_t number, cp_instance_counts *counts, cp_error *error)
{
    const cp_object *object = m->truths[number];
    m->masks[number] = cp_mask_pool_add(&m->pool, cp_object_shape(&m->request->truth->objects, object));
    cp_match_item truth;
    CP_TRY(cp_matcher_prepare(m, object, true, m->masks[number], &truth, error));
    for (int kind = 0; kind < CP_KINDS; kind++) {
        bool never_counts = object->crowd || (kind == CP_MASKS && object->shape_kind == CP_SHAPE_NONE);
        uint64_t counted = never_counts ? 0 : settings_in_range(&truth, kind);
        m->trees[kind].objects[number - m->first_in_trees] = (cp_match_node){
            .envelope = cp_matcher_envelope(m, &truth, kind, object->crowd),
            .open = {[CP_COUNTED] = counted, [CP_IGNORED_TRUTH] = CP_ALL_SETTINGS & ~counted}};
        for (int range = 0; range < CP_RANGES; range++)
            counts->instances[kind][range] += (counted >> range * CP_THRESHOLDS & 1) != 0;
    }
    return CP_OK;
}

static cp_status match_detection(cp_matcher *m, const cp_object *object, uint32_t rank, cp_error *error)
{
    cp_column_mask mask = cp_mask_pool_add(&m->pool, cp_object_shape(m->request->detections, object));
    CP_TRY(cp_matcher_prepare(m, object, false, mask, &m->found, error));
    cp_outcome *outcome = &m->matching->outcomes[m->matching->outcome_count++];
    *outcome = (cp_outcome){.score = object->score,
                            .category = object->category,
                            .image_order = m->request->truth->images[m->request->image].order,
                            .rank = rank};
    for (int kind = 0; kind < CP_KINDS; kind++) {
        uint64_t matched[CP_STANDINGS];
        cp_detection_query query = cp_matcher_query(m, kind);
        cp_match_tree_take(&m->trees[kind], &query, matched);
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
    const cp_object **next, **end;
} queue;

static uint32_t next_category(const queue *q)
{
    return q->next < q->end ? (*q->next)->category : UINT32_MAX;
}

static cp_status match_category(cp_matcher *m, queue *truths, queue *detections, cp_error *error)
{
    cp_matching *matching = m->matching;
    uint32_t category = CP_MIN(next_category(truths), next_category(detections)), count = 0;
    cp_instance_counts counts = {.category = category};
    m->first_in_trees = (size_t)(truths->next - m->truths);
    for (; next_category(truths) == category; truths->next++)
        CP_TRY(add_truth(m, m->first_in_trees + count++, &counts, error));
    if (count)
        matching->instance_counts[matching->category_count++] = counts;
    for (int kind = 0; kind < CP_KINDS; kind++)
        cp_match_tree_build(&m->trees[kind], count, m->scratch);
    uint32_t rank = 0;
    for (; next_category(detections) == category; rank++, detections->next++)
        if (rank < m->request->max_detections)
            CP_TRY(match_detection(m, *detections->next, rank, error));
    matching->most_of_a_category = CP_MAX(matching->most_of_a_category, rank);
    return CP_OK;
}

static cp_status match_categories(cp_matcher *m, cp_error *error)
{
    const cp_match_request *request = m->request;
    cp_matching *matching = m->matching;
    const cp_object **sorted =
        cp_sorted_objects(request->detections, request->first, request->count, cp_compare_detections);
    matching->outcomes = cp_alloc(request->count, sizeof(cp_outcome));
    matching->instance_counts =
        cp_alloc(CP_MIN(m->truth_count, request->truth->category_ids.count), sizeof(cp_instance_counts));
    if (!sorted || !matching->outcomes || !matching->instance_counts) {
        free(sorted);
        return cp_fail_memory(error, "the evaluation");
    }
    queue truths = {.next = m->truths, .end = m->truths + m->truth_count};
    queue detections = {.next = sorted, .end = sorted + request->count};
    cp_status status = CP_OK;
    while (status == CP_OK && (truths.next < truths.end || detections.next < detections.end))
        status = match_category(m, &truths, &detections, error);
    free(sorted);
    return status;
}

cp_status cp_match_image(const cp_match_request *request, cp_matching *matching, cp_error *error)
{
    *matching = (cp_matching){.matched = true};
    cp_matcher m;
    cp_status status = cp_matcher_open(&m, request, matching, error);
    if (status == CP_OK)
        status = match_categories(&m, error);
    if (status == CP_OK && request->rotated)
        status = cp_match_rotated(&m, error);
    if (status == CP_OK)
        status = cp_match_objects(&m, error);
    cp_matcher_free(&m);
    return status;
}

void cp_matching_free(cp_matching *matching)
{
    free(matching->outcomes);
    free(matching->instance_counts);
    free(matching->rotated_outcomes);
    free(matching->verdicts);
}
