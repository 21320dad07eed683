/* Masks as runs down their columns, the form in which evaluation intersects them. */
#ifndef CP_COCO_COLUMN_MASK_H
#define CP_COCO_COLUMN_MASK_H

#include "coco/runs.h"
#include "coco/shape.h"

/* Set pixels of one column. Each field has a row in its low 20 bits, and half of the column's bits above. */
typedef struct {
    uint32_t start, end;
} cp_column_run;

typedef struct {
    size_t first_run, end_run; /* in the pool */
    int64_t pixels;
    cp_rect extent;
    bool run_per_column; /* exactly one in each column of the extent, as in any convex mask */
} cp_column_mask;

/* The runs of an image's masks. Start from zeros and a canvas. A failed allocation sticks. */
typedef struct {
    cp_rect canvas;
    cp_column_run *runs;
    size_t run_count, run_capacity;
    uint64_t *words;
    size_t *cursors;
    size_t word_capacity, cursor_capacity;
    bool failed;
} cp_mask_pool;

cp_column_mask cp_mask_pool_add(cp_mask_pool *pool, cp_shape shape);
cp_column_mask cp_mask_pool_add_runs(cp_mask_pool *pool, const cp_runs *runs);
void cp_mask_pool_free(cp_mask_pool *pool);

/* The part of the mask that lies on the canvas. */
void cp_mask_pool_to_rle(const cp_mask_pool *pool, const cp_column_mask *mask, cp_rle *rle);

int64_t cp_shared_pixels(const cp_mask_pool *pool, const cp_column_mask *a, const cp_column_mask *b);

/* y = intercept + slope * x */
typedef struct {
    double intercept, slope;
} cp_line;

/* Two lines that every run of a column lies between. */
typedef struct {
    cp_line top, bottom;
} cp_band;

/* A mask's cumulative sums along x (axis 0) and y, and its band. Start from zeros, and free `sums`. */
typedef struct {
    int64_t *sums;
    size_t capacity;
    const int64_t *before[2]; /* the pixels before each column or row of the extent, and then all */
    int origin[2], length[2];
    cp_band band;
} cp_mask_profile;

/* False if memory runs out. */
bool cp_mask_profile_take(cp_mask_profile *profile, const cp_mask_pool *pool, const cp_column_mask *mask);

static inline int64_t cp_pixels_before(const cp_mask_profile *profile, int axis, int position)
{
    return profile->before[axis][CP_CLAMP(position - profile->origin[axis], 0, profile->length[axis])];
}

/* The first column or row that has at least half of the pixels before it. */
int cp_mask_median(const cp_mask_profile *profile, int axis);

#endif
