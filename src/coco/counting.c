#include "coco/counting.h"

#define PLATEAU 0.995 /* of the best F1 */

static double share(double part, double whole)
{
    return part > 0 ? part / whole : 0;
}

double cp_precision(cp_tally tally)
{
    return share((double)tally.hits, (double)tally.found);
}

double cp_recall(cp_tally tally)
{
    return share((double)tally.hits, (double)tally.instances);
}

static double f1_score(cp_tally tally)
{
    return share(2 * (double)tally.hits, (double)(tally.found + tally.instances));
}

cp_tally cp_tally_image(const cp_truth *truth, const cp_matching *matchings, uint32_t image, double threshold)
{
    const cp_matching *matching = &matchings[image];
    cp_tally tally = {0};
    if (!matching->matched)
        return tally;
    for (size_t i = truth->objects.image_starts[image]; i < truth->objects.image_starts[image + 1]; i++)
        tally.instances += !truth->objects.items[i].crowd;
    while (tally.found < matching->verdict_count && matching->verdicts[tally.found].score >= threshold)
        tally.hits += matching->verdicts[tally.found++].hit;
    return tally;
}

/* ---- The threshold ---- */

/* The last point whose threshold a score of 0 or more reaches. The product alone may round either way. */
static int last_point_of(double score)
{
    int nearest = (int)lround(fmin(score, 1) * CP_CURVE_STEPS);
    return score >= (double)nearest / CP_CURVE_STEPS ? nearest : nearest - 1;
}

void cp_trace_pr_curve(const cp_truth *truth, const cp_matching *matchings, cp_pr_curve *curve)
{
    *curve = (cp_pr_curve){0};
    size_t instances = 0;
    for (uint32_t image = 0; image < truth->image_ids.count; image++) {
        cp_tally tally = cp_tally_image(truth, matchings, image, 0);
        instances += tally.instances;
        for (size_t i = 0; i < tally.found; i++) {
            const cp_verdict *verdict = &matchings[image].verdicts[i];
            cp_tally *point = &curve->points[last_point_of(verdict->score)];
            point->found++;
            point->hits += verdict->hit;
        }
    }
    cp_tally above = {.instances = instances};
    for (int i = CP_CURVE_STEPS; i >= 0; i--) {
        above.found += curve->points[i].found;
        above.hits += curve->points[i].hits;
        curve->points[i] = above;
    }
}

double cp_best_threshold(const cp_pr_curve *curve)
{
    int best = 1; /* weights store a threshold of 0 as unknown */
    for (int i = 2; i <= CP_CURVE_STEPS; i++)
        if (f1_score(curve->points[i]) > f1_score(curve->points[best]))
            best = i;
    double enough = PLATEAU * f1_score(curve->points[best]);
    int low = best;
    int high = best;
    while (low > 1 && f1_score(curve->points[low - 1]) >= enough)
        low--;
    while (high < CP_CURVE_STEPS && f1_score(curve->points[high + 1]) >= enough)
        high++;
    int middle = (low + high) / 2;
    return (double)middle / CP_CURVE_STEPS;
}

/* ---- The figures ---- */

/* TP / (TP + FP + FN) of one image, at an IoU of 0.5 + 0.05 * step. */
static double accuracy(const cp_matching *matching, cp_tally tally, int step)
{
    double least_iou = (10 + step) / 20.0;
    size_t hits = 0;
    for (size_t i = 0; i < tally.found; i++)
        hits += matching->verdicts[i].hit && matching->verdicts[i].iou >= least_iou;
    return share((double)hits, (double)(tally.instances + tally.found - hits));
}

cp_counting cp_count_objects(const cp_truth *truth, const cp_matching *matchings, double threshold)
{
    cp_tally all = {0};
    double images = 0, labelled_images = 0;
    double count_errors = 0, ious = 0, accuracies_at_half = 0, accuracies = 0;
    for (uint32_t image = 0; image < truth->image_ids.count; image++) {
        const cp_matching *matching = &matchings[image];
        cp_tally tally = cp_tally_image(truth, matchings, image, threshold);
        images += matching->matched;
        all.instances += tally.instances;
        all.found += tally.found;
        all.hits += tally.hits;
        if (!tally.instances)
            continue;
        labelled_images++;
        count_errors += fabs((double)tally.found - (double)tally.instances) / (double)tally.instances;
        for (size_t i = 0; i < tally.found; i++)
            ious += matching->verdicts[i].hit ? matching->verdicts[i].iou : 0;
        accuracies_at_half += accuracy(matching, tally, 0);
        for (int step = 0; step < CP_THRESHOLDS; step++)
            accuracies += accuracy(matching, tally, step);
    }
    return (cp_counting){
        .threshold = threshold,
        .precision = cp_precision(all),
        .recall = cp_recall(all),
        .f1 = f1_score(all),
        .count_error = labelled_images > 0 ? count_errors / labelled_images : -1,
        .pq = share(2 * ious, (double)(all.found + all.instances)),
        .sa50 = share(accuracies_at_half, images),
        .msa = share(accuracies, images * CP_THRESHOLDS),
    };
}
