/* DOTA's AP of rotated boxes, as MMRotate's DOTAMetric has it. It follows Pascal VOC 2007, and not COCO: a
 * detection goes to the true box of the highest IoU even if that is taken, and is then false. */
#ifndef CP_COCO_ROTATED_AP_H
#define CP_COCO_ROTATED_AP_H

#include "coco/matcher.h"

/* Fills in the matching's rotated outcomes. Crowd and ignore regions are DOTA's difficult objects. */
cp_status cp_match_rotated(cp_matcher *m, cp_error *error);

/* Fills `scores` for each category of the truth, and one more for their mean. `matchings` is as in
 * counting.h. */
cp_status cp_find_rotated_ap(const cp_truth *truth, const cp_matching *matchings, cp_rotated_scores *scores,
                             cp_error *error);

/* The most that both take for so many detections an image. */
size_t cp_rotated_ap_bytes(const cp_truth *truth, size_t detections);

#endif
