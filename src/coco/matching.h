/* Matches one image's detections: as COCOeval does, at every IoU threshold and range of area; as DOTA does,
 * if they are rotated; and then as the objects that are counted. */
#ifndef CP_COCO_MATCHING_H
#define CP_COCO_MATCHING_H

#include "coco/match_tree.h"
#include "coco/truth.h"

/* What is compared. COCOeval knows the first two. */
enum { CP_BOXES, CP_MASKS, CP_KINDS, CP_ROTATED_BOXES = CP_KINDS };

/* Bit range * CP_THRESHOLDS + threshold tells what became of the detection there. */
typedef struct {
    double score;
    uint32_t category, image_order, rank; /* among the image's detections of its category */
    uint64_t matched[CP_KINDS], ignored[CP_KINDS];
} cp_outcome;

/* The same by DOTA's rules, with a bit for each threshold. */
typedef struct {
    double score;
    uint32_t category, image_order, rank; /* among all the image's detections */
    uint16_t hit, ignored;
} cp_rotated_outcome;

/* The true objects of one image and category that count towards recall. */
typedef struct {
    uint32_t category;
    uint32_t instances[CP_KINDS][CP_RANGES];
} cp_instance_counts;

/* What became of one object. */
typedef struct {
    double score;
    const cp_object *truth; /* the one that it hits, or else one of another class that it lies on, or NULL */
    double iou;             /* with that */
    union {
        cp_rect extent;
        float rbox[5]; /* in an evaluation of rotated boxes */
    };
    uint32_t category;
    bool hit;
} cp_verdict;

typedef struct {
    bool matched; /* an image that never is counts for nothing */
    cp_outcome *outcomes;
    cp_instance_counts *instance_counts; /* for each category that the image has */
    size_t outcome_count, category_count;
    bool has_masks;            /* among the detections */
    size_t most_of_a_category; /* of the detections, before the cap */

    cp_rotated_outcome *rotated_outcomes; /* one for each detection, whatever the cap */
    size_t rotated_count;

    cp_verdict *verdicts; /* best first */
    size_t verdict_count;
} cp_matching;

typedef struct {
    const cp_truth *truth;
    uint32_t image;
    const cp_objects *detections;
    size_t first, count;   /* the image's, among those */
    size_t max_detections; /* for each category; it does not limit the objects */
    double least_object_score;
    bool truth_has_masks;    /* on any image */
    bool rotated;            /* rotated boxes are scored too */
    const cp_progress *stop; /* polled before each object; may be NULL */
} cp_match_request;

/* Free the matching whether or not it succeeds. */
cp_status cp_match_image(const cp_match_request *request, cp_matching *matching, cp_error *error);
void cp_matching_free(cp_matching *matching);

#endif
