/* COCOeval for boxes and masks. Images come one at a time, so their masks need not be kept. */
#ifndef CP_COCO_EVALUATE_H
#define CP_COCO_EVALUATE_H

#include "coco/matching.h"

enum { CP_FIGURES = 12 };

/* COCOeval's figures, in its order; -1 where there is nothing to find, or where no detection has a mask. */
typedef struct {
    double figures[CP_KINDS][CP_FIGURES];
} cp_scores;

/* Writes the members bbox, segm and max_dets. */
void cp_put_scores(cp_buffer *out, const double boxes[CP_FIGURES], const double masks[CP_FIGURES],
                   int max_detections);

typedef struct {
    const cp_truth *truth;
    size_t max_detections;
    cp_matching *matchings;  /* for each image */
    const cp_progress *stop; /* optional; only polled, so its `stopped` must be set */
} cp_evaluator;

/* Warns if the cap is below the instances of an image. Free the evaluator whatever happens. */
cp_status cp_evaluator_init(cp_evaluator *evaluator, const cp_truth *truth, size_t max_detections,
                            const cp_listener *listener, cp_error *error);
void cp_evaluator_free(cp_evaluator *evaluator);

/* Once for each image that is to count. Threads may add different images at once. */
cp_status cp_evaluator_add(cp_evaluator *evaluator, uint32_t image, const cp_objects *detections,
                           size_t first, size_t count, cp_error *error);
cp_status cp_evaluator_finish(const cp_evaluator *evaluator, int threads, cp_scores *scores, cp_error *error);

/* The most that an evaluator takes for so many detections an image. */
size_t cp_evaluator_bytes(const cp_truth *truth, size_t detections);

/* All of the above, for results that are grouped by image. */
cp_status cp_evaluate(const cp_truth *truth, const cp_objects *results, size_t max_detections, int threads,
                      const cp_listener *listener, cp_scores *scores, cp_error *error);

#endif
