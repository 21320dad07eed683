#ifndef CD_MODEL_MASK_RUNS_H
#define CD_MODEL_MASK_RUNS_H

#include "base/axis_map.h"
#include "coco/rle.h"

typedef struct {
    const float *logits;
    int width, height;
    cp_map to_image; /* from the cells of the logits, without a mirror */
    float threshold;
} cd_logit_grid;

/* Where the bilinear enlargement of the logits exceeds the threshold, as an RLE of the image. The enlargement
 * is never made: between two cells it is a line, whose crossing is solved for. `spans` is scratch for two
 * ints a column of the grid. */
void cd_mask_runs(const cd_logit_grid *grid, int image_width, int image_height, int *spans, cp_rle *rle);

#endif
