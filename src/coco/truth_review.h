/* What makes the scores on a ground truth misleading, though each of its records is sound. */
#ifndef CP_COCO_TRUTH_REVIEW_H
#define CP_COCO_TRUTH_REVIEW_H

#include "coco/truth.h"

typedef struct {
    const char *path;
    const cp_listener *listener;
    const char *annotation_ids; /* in the file's order, each ended by a NUL */
    bool federated;             /* an image has LVIS's fields */
} cp_truth_source;

/* Warns of it, and drops repeated annotations. The objects are grouped by image. False if memory runs out. */
bool cp_truth_review(cp_truth *truth, const cp_truth_source *source);

#endif
