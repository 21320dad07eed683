/* Figures about a whole dataset. */
#ifndef CP_OFFLINE_SURVEY_H
#define CP_OFFLINE_SURVEY_H

#include "coco/dataset.h"

/* The pixels of all masks but those of crowds. */
cp_status cp_count_mask_pixels(const cp_dataset *dataset, int threads, const cp_progress *progress,
                               int64_t *pixels, cp_error *error);

typedef struct {
    double min, p10, median, p90, max, mean;
} cp_spread;

typedef struct {
    double *per_image; /* instances, ascending */
    size_t *per_class;
    cp_spread *class_sizes; /* as object_sizes */
    cp_spread instances, widths, heights;
    cp_spread object_sizes;      /* the square root of a box's area */
    size_t small, medium, large; /* COCO's classes of size, by box */
    size_t polygons, rles, box_only;
} cp_survey;

/* The dataset has a usable image. Free the survey whether or not this succeeds. */
cp_status cp_survey_take(const cp_dataset *dataset, cp_survey *survey, cp_error *error);
void cp_survey_free(cp_survey *survey);

#endif
