#ifndef CP_OFFLINE_MASK_RUNS_H
#define CP_OFFLINE_MASK_RUNS_H

#include "coco/rle.h"

/* Start from zeros, and free `rows` when done. */
typedef struct {
    int *rows;
    size_t capacity;
} cp_edge_list;

/* The result of cp_rle_from_bitmap, at a cost of the bitmap's words and the mask's outline rather than of
 * every pixel of its box. */
void cp_rle_from_edges(cp_rle *rle, const cp_bitmap *bitmap, cp_rect canvas, cp_edge_list *scratch);

#endif
