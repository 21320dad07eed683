#include "coco/evaluate.h"

#include <float.h>
#include <stdlib.h>

#include "base/memory.h"
#include "coco/confusion.h"
#include "coco/object_set.h"
#include "coco/rotated_ap.h"

enum { RECALL_POINTS = 101, CAPS = 3 };

static bool has_masks(const cp_objects *objects)
{
    for (size_t i = 0; i < objects->count; i++)
        if (!objects->items[i].crowd && objects->items[i].shape_kind != CP_SHAPE_NONE)
            return true;
    return false;
}

cp_status cp_evaluator_init(cp_evaluator *evaluator, const cp_truth *truth, cp_evaluation_settings settings,
                            const cp_listener *listener, cp_error *error)
{
    size_t max_detections = settings.max_detections;
    *evaluator = (cp_evaluator){.truth = truth,
                                .settings = settings,
                                .truth_has_masks = has_masks(&truth->objects),
                                .matchings = cp_alloc(truth->image_ids.count, sizeof(cp_matching))};
    if (max_detections < truth->most_instances)
        cp_warn(listener->warn, listener->warn_user,
                "an image has %zu instances, and the cap of %zu detections can hide some from any model; "
                "raise --max-dets",
                truth->most_instances, max_detections);
    return evaluator->matchings ? CP_OK : cp_fail_memory(error, "the evaluation");
}

void cp_evaluator_free(cp_evaluator *evaluator)
{
    for (size_t i = 0; evaluator->matchings && i < evaluator->truth->image_ids.count; i++)
        cp_matching_free(&evaluator->matchings[i]);
    free(evaluator->matchings);
}

void cp_scores_free(cp_scores *scores)
{
    free(scores->classes);
    free(scores->confusions);
    free(scores->rotated);
}

cp_status cp_evaluator_add(cp_evaluator *evaluator, uint32_t image, const cp_objects *detections,
                           size_t first, size_t count, cp_error *error)
{
    const cp_evaluation_settings *settings = &evaluator->settings;
    bool finds_threshold = settings->threshold_source == CP_THRESHOLD_OF_BEST_F1;
    cp_match_request request = {.truth = evaluator->truth,
                                .image = image,
                                .detections = detections,
                                .first = first,
                                .count = count,
                                .max_detections = settings->max_detections,
                                .least_object_score = finds_threshold ? 0 : settings->threshold,
                                .truth_has_masks = evaluator->truth_has_masks,
                                .rotated = settings->rotated,
                                .stop = evaluator->stop};
    return cp_match_image(&request, &evaluator->matchings[image], error);
}

typedef struct {
    const cp_progress *stop;
    const cp_outcome **outcomes;
    size_t count;
    size_t instances[CP_KINDS][CP_RANGES];
    double precision[CP_KINDS][CP_RANGES][CP_THRESHOLDS], recall[CP_KINDS][CP_RANGES][CAPS];
} category;

/* A list of cells holds up to four times the cells that differ, while it grows. */
static size_t confusion_bytes(const cp_truth *truth, size_t detections)
{
    size_t side = truth->category_ids.count + 1;
    size_t objects = cp_size_add(cp_size_mul(truth->image_ids.count, detections), truth->objects.count);
    size_t cells = CP_MIN(cp_size_mul(side, side), objects);
    return cp_size_add(cp_size_mul(cells, 4 * sizeof(cp_confusion)), truth->objects.count);
}

size_t cp_evaluator_bytes(const cp_truth *truth, size_t detections, bool rotated)
{
    size_t categories = truth->category_ids.count;
    size_t per_detection = sizeof(cp_outcome) + sizeof(cp_verdict) + 2 * sizeof(void *);
    size_t per_image =
        detections * per_detection + 2 * sizeof(cp_matching) + categories * sizeof(cp_instance_counts);
    size_t trees = cp_size_mul(truth->most_instances, 3 * sizeof(cp_match_node) * CP_KINDS);
    size_t one_image = cp_size_add(trees, cp_object_set_bytes(detections));
    size_t results = cp_size_add(cp_size_mul(categories, sizeof(category) + sizeof(cp_class_scores)),
                                 confusion_bytes(truth, detections));
    if (rotated)
        results = cp_size_add(results, cp_rotated_ap_bytes(truth, detections));
    return cp_size_add(cp_size_mul(truth->image_ids.count, per_image), cp_size_add(one_image, results));
}

static int compare_outcomes(const void *left, const void *right)
{
    const cp_outcome *a = *(const cp_outcome *const *)left, *b = *(const cp_outcome *const *)right;
    if (a->score != b->score)
        return CP_ORDER(b->score, a->score);
    return a->image_order != b->image_order ? CP_ORDER(a->image_order, b->image_order)
                                            : CP_ORDER(a->rank, b->rank);
}

/* At each point of recall, the best precision at that recall or beyond. */
static void trace_curve(category *c, int kind, int range, int threshold)
{
    uint64_t bit = (uint64_t)1 << (range * CP_THRESHOLDS + threshold);
    double instances = (double)c->instances[kind][range], best[RECALL_POINTS] = {0}, hits = 0, seen = 0;
    int reached = 0;
    for (size_t i = 0; i < c->count; i++) {
        const cp_outcome *outcome = c->outcomes[i];
        seen += !(outcome->ignored[kind] & bit);
        if (!(outcome->matched[kind] & ~outcome->ignored[kind] & bit))
            continue;
        hits++;
        while (reached < RECALL_POINTS - 1 && hits / instances >= (reached + 1) * 0.01)
            reached++;
        best[reached] = CP_MAX(best[reached], hits / (seen + DBL_EPSILON));
        const bool within_cap[CAPS] = {outcome->rank < 1, outcome->rank < 10, true};
        for (int cap = 0; cap < CAPS; cap++)
            c->recall[kind][range][cap] += within_cap[cap] / instances / CP_THRESHOLDS;
    }
    double beyond = 0;
    for (int point = RECALL_POINTS; point-- > 0;) {
        beyond = CP_MAX(beyond, best[point]);
        c->precision[kind][range][threshold] += beyond / RECALL_POINTS;
    }
}

static cp_status score_category(void *categories, size_t number, int thread, cp_error *error)
{
    (void)thread;
    category *c = (category *)categories + number;
    qsort(c->outcomes, c->count, sizeof(const cp_outcome *), compare_outcomes);
    for (int kind = 0; kind < CP_KINDS; kind++)
        for (int range = 0; range < CP_RANGES; range++)
            for (int threshold = 0; c->instances[kind][range] && threshold < CP_THRESHOLDS; threshold++) {
                CP_TRY(cp_progress_poll(c->stop, error));
                trace_curve(c, kind, range, threshold);
            }
    return CP_OK;
}

static double figure(const category *categories, size_t count, int kind, int number)
{
    enum { ALL = -1, NO_CAP = -1 };
    static const struct {
        int range, threshold, cap;
    } figures[CP_FIGURES] = {{0, ALL, NO_CAP}, {0, 0, NO_CAP},   {0, 5, NO_CAP}, {1, ALL, NO_CAP},
                             {2, ALL, NO_CAP}, {3, ALL, NO_CAP}, {0, ALL, 0},    {0, ALL, 1},
                             {0, ALL, 2},      {1, ALL, 2},      {2, ALL, 2},    {3, ALL, 2}};
    int range = figures[number].range;
    double sum = 0, terms = 0;
    for (const category *c = categories; c < categories + count; c++) {
        for (int threshold = 0; c->instances[kind][range] && threshold < CP_THRESHOLDS; threshold++) {
            if (figures[number].threshold != ALL && figures[number].threshold != threshold)
                continue;
            sum += figures[number].cap == NO_CAP ? c->precision[kind][range][threshold]
                                                 : c->recall[kind][range][figures[number].cap];
            terms++;
        }
    }
    return terms > 0 ? sum / terms : -1;
}

/* Groups the outcomes by category. The first pass only counts them, and the instances. */
static void gather(const cp_evaluator *evaluator, category *categories, bool counting)
{
    for (const cp_matching *m = evaluator->matchings;
         m < evaluator->matchings + evaluator->truth->image_ids.count; m++) {
        for (const cp_outcome *outcome = m->outcomes; outcome && outcome < m->outcomes + m->outcome_count;
             outcome++) {
            category *c = &categories[outcome->category];
            if (!counting)
                c->outcomes[c->count] = outcome;
            c->count++;
        }
        for (size_t i = 0; counting && i < m->category_count; i++)
            for (int kind = 0; kind < CP_KINDS; kind++)
                for (int range = 0; range < CP_RANGES; range++)
                    categories[m->instance_counts[i].category].instances[kind][range] +=
                        m->instance_counts[i].instances[kind][range];
    }
}

static void take_figures(const category *categories, size_t count, bool scores_masks,
                         double boxes[CP_FIGURES], double masks[CP_FIGURES])
{
    for (int number = 0; number < CP_FIGURES; number++) {
        boxes[number] = figure(categories, count, CP_BOXES, number);
        masks[number] = scores_masks ? figure(categories, count, CP_MASKS, number) : -1;
    }
}

static cp_status find_average_precision(const cp_evaluator *evaluator, int threads, cp_scores *scores,
                                        cp_error *error)
{
    size_t count = evaluator->truth->category_ids.count, total = 0;
    bool found_masks = false;
    for (size_t i = 0; i < evaluator->truth->image_ids.count; i++) {
        const cp_matching *matching = &evaluator->matchings[i];
        total += matching->outcome_count;
        found_masks |= matching->has_masks;
        scores->most_detections = CP_MAX(scores->most_detections, matching->most_of_a_category);
    }
    scores->scored_detections = total;
    category *categories = cp_alloc(count, sizeof *categories);
    const cp_outcome **outcomes = cp_alloc(total, sizeof(const cp_outcome *));
    cp_status status = categories && outcomes ? CP_OK : cp_fail_memory(error, "the evaluation");
    if (status == CP_OK) {
        gather(evaluator, categories, true);
        for (size_t i = 0, start = 0; i < count; i++) {
            categories[i].stop = evaluator->stop;
            categories[i].outcomes = outcomes + start;
            start += categories[i].count;
            categories[i].count = 0;
        }
        gather(evaluator, categories, false);
        cp_tasks tasks = {.run = score_category,
                          .context = categories,
                          .count = count,
                          .threads = cp_thread_count(threads)};
        status = cp_tasks_run(&tasks, error);
    }
    if (status == CP_OK) {
        bool scores_masks = found_masks || (!total && !evaluator->settings.boxes_only);
        take_figures(categories, count, scores_masks, scores->figures[CP_BOXES], scores->figures[CP_MASKS]);
        for (size_t i = 0; i < count; i++)
            take_figures(&categories[i], 1, scores_masks, scores->classes[i].bbox, scores->classes[i].segm);
    }
    free(categories);
    free(outcomes);
    return status;
}

static cp_status score_rotated_boxes(const cp_evaluator *evaluator, cp_scores *scores, cp_error *error)
{
    size_t count = evaluator->truth->category_ids.count;
    scores->rotated = cp_alloc(count + 1, sizeof *scores->rotated);
    if (!scores->rotated)
        return cp_fail_memory(error, "the evaluation");
    scores->details.rotated_classes = scores->rotated;
    scores->details.rotated = &scores->rotated[count];
    return cp_find_rotated_ap(evaluator->truth, evaluator->matchings, scores->rotated, error);
}

/* A class's tally is the sums of its row and its column. */
static void tally_classes(cp_scores *scores)
{
    for (size_t i = 0; i < scores->details.confusion_count; i++) {
        const cp_confusion *cell = &scores->confusions[i];
        if (cell->true_class != CP_BACKGROUND)
            scores->classes[cell->true_class].instances += cell->count;
        if (cell->found_class != CP_BACKGROUND)
            scores->classes[cell->found_class].found += cell->count;
        if (cell->true_class == cell->found_class)
            scores->classes[cell->true_class].hits = cell->count;
    }
}

static cp_status count_objects(const cp_evaluator *evaluator, cp_scores *scores, cp_error *error)
{
    const cp_truth *truth = evaluator->truth;
    cp_score_details *details = &scores->details;
    cp_threshold_source source = evaluator->settings.threshold_source;
    cp_trace_pr_curve(truth, evaluator->matchings, &scores->curve);
    double threshold =
        source == CP_THRESHOLD_OF_BEST_F1 ? cp_best_threshold(&scores->curve) : evaluator->settings.threshold;
    details->counting = cp_count_objects(truth, evaluator->matchings, threshold);
    details->counting.threshold_source = source;
    CP_TRY(cp_list_confusions(truth, evaluator->matchings, threshold, &scores->confusions,
                              &details->confusion_count, error));
    details->confusions = scores->confusions;
    tally_classes(scores);
    return CP_OK;
}

cp_status cp_evaluator_finish(const cp_evaluator *evaluator, int threads, cp_scores *scores, cp_error *error)
{
    const cp_truth *truth = evaluator->truth;
    size_t count = truth->category_ids.count;
    *scores = (cp_scores){.classes = cp_alloc(count, sizeof(cp_class_scores))};
    if (!scores->classes)
        return cp_fail_memory(error, "the evaluation");
    for (size_t i = 0; i < count; i++)
        scores->classes[i].name = cp_truth_text(truth, truth->categories[i].name);
    scores->details.classes = scores->classes;
    scores->details.class_count = count;
    CP_TRY(find_average_precision(evaluator, threads, scores, error));
    if (evaluator->settings.rotated)
        CP_TRY(score_rotated_boxes(evaluator, scores, error));
    return count_objects(evaluator, scores, error);
}

typedef struct {
    cp_evaluator evaluator;
    const cp_objects *results;
} whole_run;

static cp_status add_image(void *context, size_t image, int thread, cp_error *error)
{
    (void)thread;
    whole_run *run = context;
    const size_t *starts = run->results->image_starts;
    return cp_evaluator_add(&run->evaluator, (uint32_t)image, run->results, starts[image],
                            starts[image + 1] - starts[image], error);
}

cp_status cp_evaluate(const cp_truth *truth, const cp_objects *results, cp_evaluation_settings settings,
                      int threads, const cp_listener *listener, cp_scores *scores, cp_error *error)
{
    whole_run run = {.results = results};
    *scores = (cp_scores){0};
    cp_status status = cp_evaluator_init(&run.evaluator, truth, settings, listener, error);
    run.evaluator.stop = listener->progress;
    cp_tasks tasks = {.run = add_image,
                      .context = &run,
                      .count = truth->image_ids.count,
                      .threads = cp_thread_count(threads),
                      .progress = listener->progress,
                      .what = "matching"};
    if (status == CP_OK)
        status = cp_tasks_run(&tasks, error);
    if (status == CP_OK)
        status = cp_evaluator_finish(&run.evaluator, threads, scores, error);
    cp_evaluator_free(&run.evaluator);
    return status;
}
