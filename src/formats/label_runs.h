/* A label image as runs down its columns, which is the order of COCO's RLE. */
#ifndef CP_FORMATS_LABEL_RUNS_H
#define CP_FORMATS_LABEL_RUNS_H

#include "image/probe.h"

typedef struct {
    uint32_t value;
    int x, y1, y2;
} cp_label_run;

/* Start from zeros, and free `runs` whatever happens. They are sorted by value, column and row. */
typedef struct {
    cp_label_run *runs;
    size_t count, capacity;
} cp_label_runs;

/* A pixel's value is its number, or in a colour image its red, green and blue. Zero is background. */
cp_status cp_label_runs_read(cp_label_runs *labels, const char *path, const cp_image_info *info,
                             cp_error *error);

/* For runs of one value: numbers their 8-connected parts from 1. Returns the count, or 0 if memory runs out.
 */
size_t cp_label_runs_number_parts(cp_label_runs *labels);

/* Gives all runs this value. */
void cp_label_runs_renumber(cp_label_runs *labels, uint32_t value);

#endif
