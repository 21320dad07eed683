/* COCOeval's matching of one image's detections, at every IoU threshold and range of area. */
#ifndef CP_COCO_MATCHING_H
#define CP_COCO_MATCHING_H

#include "coco/truth.h"

enum { CP_BOXES, CP_MASKS, CP_KINDS };
enum { CP_THRESHOLDS = 10, CP_RANGES = 4 /* all, small, medium, large */ };

/* Bit range * CP_THRESHOLDS + threshold tells what became of the detection there. */
typedef struct {
    double score;
    uint32_t category, image_order, rank; /* among the image's detections of its category */
    uint64_t matched[CP_KINDS], ignored[CP_KINDS];
} cp_outcome;

/* What one image has to be found, for each category. */
typedef struct {
    uint32_t category;
    uint32_t wanted[CP_KINDS][CP_RANGES];
} cp_demand;

typedef struct {
    cp_outcome *outcomes;
    cp_demand *demands;
    size_t outcome_count, demand_count;
    bool has_masks; /* among the detections */
} cp_matching;

/* Takes `count` of the detections from `first` on, at most `max_detections` for each category. Free both
 * arrays whether or not it succeeds. False if memory runs out. */
bool cp_match_image(const cp_truth *truth, uint32_t image, const cp_objects *detections, size_t first,
                    size_t count, size_t max_detections, cp_matching *matching);

#endif
