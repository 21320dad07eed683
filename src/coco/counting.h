/* Precision, recall, F1 and the errors of counts, from the verdicts on the objects of all images. */
#ifndef CP_COCO_COUNTING_H
#define CP_COCO_COUNTING_H

#include "coco/matching.h"

enum { CP_CURVE_STEPS = 1000 };

/* Objects at an IoU of 0.5. The misses are instances - hits, and the false ones found - hits. */
typedef struct {
    size_t instances, found, hits;
} cp_tally;

/* Each is 0 without a hit, as in StarDist. */
double cp_precision(cp_tally tally);
double cp_recall(cp_tally tally);

static inline cp_tally cp_tally_of_class(const cp_class_scores *scores)
{
    return (cp_tally){.instances = scores->instances, .found = scores->found, .hits = scores->hits};
}

/* Point i is at a threshold of i / CP_CURVE_STEPS. */
typedef struct {
    cp_tally points[CP_CURVE_STEPS + 1];
} cp_pr_curve;

/* Below, `matchings` has one for each image of the truth. Images that were never matched are left out. */

void cp_trace_pr_curve(const cp_truth *truth, const cp_matching *matchings, cp_pr_curve *curve);
cp_tally cp_tally_image(const cp_truth *truth, const cp_matching *matchings, uint32_t image,
                        double threshold);

/* Leaves `threshold_source` to the caller. */
cp_counting cp_count_objects(const cp_truth *truth, const cp_matching *matchings, double threshold);

/* The middle of the thresholds around the best F1 that are nearly as good. The peak itself turns on the
 * scores of a few objects, and would not carry over to other images. */
double cp_best_threshold(const cp_pr_curve *curve);

#endif
