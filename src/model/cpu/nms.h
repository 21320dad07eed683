/* NMS and soft-NMS in time that follows the overlaps. Candidates lie in a grid by their centres, so a winner
 * meets only its neighbours, and a heap gives the next winner. */
#ifndef CD_MODEL_CPU_NMS_H
#define CD_MODEL_CPU_NMS_H

#include "base/memory.h"
#include "model/ops/nms.h"

typedef struct {
    float score; /* when it entered the heap; soft-NMS may have lowered it since */
    int index;
} cd_ranked;

typedef struct {
    cd_ranked *heap;
    int *first_in_cell, *next_in_cell;
    bool *gone;
} cd_nms_work;

void cd_carve_nms(cd_nms_work *work, cp_carver *carver, size_t most_candidates);

/* Copies the winners to `found`, best first, and returns their number. Among equal scores the earlier
 * candidate wins. Boxes lie within the options' width and height. It changes the candidates' scores. */
int cd_nms(const cd_nms_work *work, cd_scored_box *candidates, int count, const cd_detect_options *options,
           cd_scored_box *found);

#endif
