/* What a recipe needs to know of a dataset. An object's size is the square root of its box's area. */
#ifndef CD_MODEL_CONFIG_DATASET_STATISTICS_H
#define CD_MODEL_CONFIG_DATASET_STATISTICS_H

#include "model/config/class_statistics.h"

typedef struct {
    /* If objects follow the size of their image, as in photos from several cameras, this is a typical longer
     * side, and the rest is measured on images that are fitted to it. Otherwise 0. */
    int fitted_side;
    double small, typical, large; /* objects: the 10th, 50th and 90th percentiles */
    double width, height;         /* of a typical image */
    double longest_side, pixels;  /* of all images */
    double pixels_per_object;     /* image area over instance count: the median of the images that have any */
    double least_pixels_per_object; /* the same, of the most crowded */
    bool any_way_up;                /* every class is as often wide as tall */
    cd_class_statistics classes;
} cd_dataset_statistics;

/* The dataset has instances. */
cp_status cd_measure_dataset(const cp_dataset *dataset, cd_dataset_statistics *statistics, cp_error *error);

/* In these two, a slide counts as its most crowded part of 4,096 pixels a side. The cap on detections that
 * follows from them then suits small images too, and grows with the area of large ones. */

/* The area of the largest usable image. */
int64_t cd_most_image_pixels(const cp_dataset *dataset);

/* The instance count of the most crowded image, with its crowds. */
size_t cd_most_image_instances(const cp_dataset *dataset);

#endif
