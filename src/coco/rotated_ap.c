#include "coco/rotated_ap.h"

#include <stdlib.h>

#include "base/memory.h"

enum { RECALL_POINTS = 11 };

size_t cp_rotated_ap_bytes(const cp_truth *truth, size_t detections)
{
    /* The outcomes are kept, gathered, and copied once more by qsort. */
    size_t outcomes = cp_size_mul(truth->image_ids.count, detections * 3 * sizeof(cp_rotated_outcome));
    size_t one_image = truth->most_instances * (sizeof(float[5]) + sizeof(uint16_t));
    size_t classes = truth->category_ids.count * (sizeof(size_t) + sizeof(cp_rotated_scores));
    return cp_size_add(outcomes, one_image + classes);
}

/* ---- One image ---- */

static uint16_t thresholds_reached(double iou)
{
    uint16_t reached = 0;
    for (int step = 0; step < CP_THRESHOLDS && iou >= (10 + step) / 20.0; step++)
        reached |= (uint16_t)(1 << step);
    return reached;
}

/* Of the truths of one category, which come from `first_in_trees` on. */
static void build_tree(cp_matcher *m, uint32_t category)
{
    cp_match_tree *tree = &m->trees[CP_BOXES];
    while (m->first_in_trees < m->truth_count && m->truths[m->first_in_trees]->category < category)
        m->first_in_trees++;
    uint32_t count = 0;
    for (size_t i = m->first_in_trees; i < m->truth_count && m->truths[i]->category == category; i++)
        tree->objects[count++] =
            (cp_match_node){.envelope = cp_rotated_envelope(m->rboxes[i], false), .open[CP_COUNTED] = 1};
    cp_match_tree_build(tree, count, m->scratch);
}

/* `taken` has, for each truth, the thresholds at which a better detection has hit it. */
static cp_rotated_outcome match_detection(const cp_matcher *m, const cp_object *detection, uint16_t *taken)
{
    cp_rotated_outcome outcome = {.score = detection->score,
                                  .category = detection->category,
                                  .image_order = m->request->truth->images[m->request->image].order,
                                  .rank = (uint32_t)m->matching->rotated_count};
    cp_detection_query query = cp_matcher_query(m, CP_ROTATED_BOXES);
    cp_match match = cp_match_tree_find(&m->trees[CP_BOXES], &query);
    if (match.standing != CP_COUNTED)
        return outcome;
    size_t truth = m->first_in_trees + match.object;
    uint16_t reached = thresholds_reached(match.iou);
    if (m->truths[truth]->crowd)
        outcome.ignored = reached;
    else
        outcome.hit = reached & (uint16_t)~taken[truth];
    taken[truth] |= reached;
    return outcome;
}

static cp_status match_detections(cp_matcher *m, const cp_object **sorted, uint16_t *taken, cp_error *error)
{
    cp_matching *matching = m->matching;
    m->first_in_trees = 0;
    for (size_t i = 0; i < m->request->count; i++) {
        if (i == 0 || sorted[i]->category != sorted[i - 1]->category)
            build_tree(m, sorted[i]->category);
        CP_TRY(cp_matcher_prepare_rotated(m, sorted[i], error));
        matching->rotated_outcomes[i] = match_detection(m, sorted[i], taken);
        matching->rotated_count++;
    }
    return CP_OK;
}

cp_status cp_match_rotated(cp_matcher *m, cp_error *error)
{
    const cp_match_request *request = m->request;
    const cp_object **sorted =
        cp_sorted_objects(request->detections, request->first, request->count, cp_compare_detections);
    uint16_t *taken = cp_alloc(m->truth_count, sizeof *taken);
    m->matching->rotated_outcomes = cp_alloc(request->count, sizeof(cp_rotated_outcome));
    cp_status status = sorted && taken && m->matching->rotated_outcomes
                           ? match_detections(m, sorted, taken, error)
                           : cp_fail_memory(error, "the evaluation");
    free(sorted);
    free(taken);
    return status;
}

/* ---- All images ---- */

static int compare_outcomes(const void *left, const void *right)
{
    const cp_rotated_outcome *a = left;
    const cp_rotated_outcome *b = right;
    if (a->category != b->category)
        return CP_ORDER(a->category, b->category);
    if (a->score != b->score)
        return CP_ORDER(b->score, a->score);
    if (a->image_order != b->image_order)
        return CP_ORDER(a->image_order, b->image_order);
    return CP_ORDER(a->rank, b->rank);
}

/* The mean, over the recalls 0, 0.1, ... 1, of the best precision at that recall or beyond. The recalls are
 * as NumPy rounds them, so 3 hits of 10 fall short of the fourth. */
static double average_precision(const cp_rotated_outcome *outcomes, size_t count, size_t instances,
                                int threshold)
{
    double best[RECALL_POINTS] = {0};
    double hits = 0;
    double seen = 0;
    for (size_t i = 0; i < count; i++) {
        seen += !(outcomes[i].ignored >> threshold & 1);
        if (!(outcomes[i].hit >> threshold & 1))
            continue;
        hits++;
        for (int point = 0; point < RECALL_POINTS && hits / (double)instances >= point * 0.1; point++)
            best[point] = CP_MAX(best[point], hits / seen);
    }
    double sum = 0;
    for (int point = 0; point < RECALL_POINTS; point++)
        sum += best[point];
    return sum / RECALL_POINTS;
}

static cp_rotated_scores score_category(const cp_rotated_outcome *outcomes, size_t count, size_t instances)
{
    if (!instances)
        return (cp_rotated_scores){.ap50 = -1, .ap = -1};
    double at_half = average_precision(outcomes, count, instances, 0);
    double sum = at_half;
    for (int threshold = 1; threshold < CP_THRESHOLDS; threshold++)
        sum += average_precision(outcomes, count, instances, threshold);
    return (cp_rotated_scores){.ap50 = at_half, .ap = sum / CP_THRESHOLDS};
}

/* Over the categories that have something to find. */
static cp_rotated_scores mean_of(const cp_rotated_scores *scores, size_t count)
{
    cp_rotated_scores sum = {0};
    double terms = 0;
    for (size_t i = 0; i < count; i++) {
        if (scores[i].ap < 0)
            continue;
        sum.ap50 += scores[i].ap50;
        sum.ap += scores[i].ap;
        terms++;
    }
    if (terms == 0)
        return (cp_rotated_scores){.ap50 = -1, .ap = -1};
    return (cp_rotated_scores){.ap50 = sum.ap50 / terms, .ap = sum.ap / terms};
}

static void gather(const cp_truth *truth, const cp_matching *matchings, cp_rotated_outcome *outcomes,
                   size_t *instances)
{
    const cp_objects *objects = &truth->objects;
    for (size_t image = 0; image < truth->image_ids.count; image++) {
        if (!matchings[image].matched)
            continue;
        for (size_t i = 0; i < matchings[image].rotated_count; i++)
            *outcomes++ = matchings[image].rotated_outcomes[i];
        for (size_t i = objects->image_starts[image]; i < objects->image_starts[image + 1]; i++)
            instances[objects->items[i].category] += !objects->items[i].crowd;
    }
}

cp_status cp_find_rotated_ap(const cp_truth *truth, const cp_matching *matchings, cp_rotated_scores *scores,
                             cp_error *error)
{
    size_t categories = truth->category_ids.count;
    size_t total = 0;
    for (size_t image = 0; image < truth->image_ids.count; image++)
        total += matchings[image].rotated_count;
    cp_rotated_outcome *outcomes = cp_alloc(total, sizeof *outcomes);
    size_t *instances = cp_alloc(categories, sizeof *instances);
    bool allocated = outcomes && instances;
    if (allocated) {
        gather(truth, matchings, outcomes, instances);
        qsort(outcomes, total, sizeof *outcomes, compare_outcomes);
        for (size_t category = 0, end = 0; category < categories; category++) {
            size_t start = end;
            while (end < total && outcomes[end].category == category)
                end++;
            scores[category] = score_category(outcomes + start, end - start, instances[category]);
        }
        scores[categories] = mean_of(scores, categories);
    }
    free(outcomes);
    free(instances);
    return allocated ? CP_OK : cp_fail_memory(error, "the evaluation");
}
