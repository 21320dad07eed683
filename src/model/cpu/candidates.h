/* From the scores of a pyramid's levels to detections: each level's best candidates go into one pool, and NMS
 * takes the winners from that. */
#ifndef CD_MODEL_CPU_CANDIDATES_H
#define CD_MODEL_CPU_CANDIDATES_H

#include "base/sort.h"
#include "model/cpu/device.h"
#include "model/ops/nms.h"

/* Lists an image's highest logits above `least`, best first, and returns their number. A key is minus the
 * logit, and an index counts the channels pixel by pixel. `order` has room for twice the limit. */
size_t cd_best_logits(cd_tensor logits, int image, float least, size_t limit, cp_keyed *order);

/* Gives a candidate its box and its prior. It has its level already. Cells are numbered through all levels,
 * and `prior` counts within the cell. */
typedef void cd_decode_fn(const cd_call *call, int cell, int prior, cd_scored_box *found);

size_t cd_detection_scratch_bytes(const cd_call *call, int levels);

/* The call's first inputs are the levels' logits, with the classes of each of a cell's `priors` in turn. */
void cd_detect_in_levels(const cd_device *device, const cd_call *call, int levels, int priors,
                         cd_decode_fn *decode);

#endif
