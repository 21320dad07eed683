/* COCOeval for boxes and masks, DOTA's AP for rotated boxes, and the counting of objects. Images come one at
 * a time, so their masks need not be kept. */
#ifndef CP_COCO_EVALUATE_H
#define CP_COCO_EVALUATE_H

#include "coco/counting.h"

enum { CP_FIGURES = 12 };

typedef struct {
    /* COCOeval's, in its order; -1 where there is nothing to find, or where no detection has a mask. */
    double figures[CP_KINDS][CP_FIGURES];
    size_t scored_detections; /* within the cap */
    size_t most_detections;   /* of one image and class, whatever the cap */

    cp_score_details details; /* its names are the truth's */
    cp_pr_curve curve;        /* flat below a threshold that was given */
    cp_class_scores *classes;
    cp_confusion *confusions;
    cp_rotated_scores *rotated;
} cp_scores;

void cp_scores_free(cp_scores *scores);

typedef struct {
    size_t max_detections; /* of an image and class, for AP and AR */
    cp_threshold_source threshold_source;
    double threshold; /* the least score of an object, unless that of the best F1 is to be found */
    bool boxes_only;  /* the detector makes no masks, so finding nothing is no mask AP of 0 */
    bool rotated;     /* score rotated boxes too, and count by them where there are no masks */
} cp_evaluation_settings;

typedef struct {
    const cp_truth *truth;
    cp_evaluation_settings settings;
    bool truth_has_masks;
    cp_matching *matchings;  /* for each image */
    const cp_progress *stop; /* optional; only polled, so its `stopped` must be set */
} cp_evaluator;

/* Warns if the cap is below the instances of an image. Free the evaluator whatever happens. */
cp_status cp_evaluator_init(cp_evaluator *evaluator, const cp_truth *truth, cp_evaluation_settings settings,
                            const cp_listener *listener, cp_error *error);
void cp_evaluator_free(cp_evaluator *evaluator);

/* Once for each image that is to count. Threads may add different images at once. */
cp_status cp_evaluator_add(cp_evaluator *evaluator, uint32_t image, const cp_objects *detections,
                           size_t first, size_t count, cp_error *error);

/* Free the scores whatever happens. */
cp_status cp_evaluator_finish(const cp_evaluator *evaluator, int threads, cp_scores *scores, cp_error *error);

/* The most that an evaluator takes for so many detections an image. */
size_t cp_evaluator_bytes(const cp_truth *truth, size_t detections, bool rotated);

/* All of the above, for results that are grouped by image. */
cp_status cp_evaluate(const cp_truth *truth, const cp_objects *results, cp_evaluation_settings settings,
                      int threads, const cp_listener *listener, cp_scores *scores, cp_error *error);

#endif
