/* What a recipe needs to know of each class, so that the commonest does not decide alone. */
#ifndef CD_MODEL_CONFIG_CLASS_STATISTICS_H
#define CD_MODEL_CONFIG_CLASS_STATISTICS_H

#include "coco/dataset.h"

/* Each is of the class that is the most extreme in that respect, among those with a few instances. An
 * object's thickness is its area over its box's diagonal, which for a fibre is its width. */
typedef struct {
    double smallest, thinnest; /* a class's median size and median thickness */
    double largest, longest;   /* a class's 90th percentiles of size and of a box's longer side */
    size_t longest_label;
    double rarest_share; /* of the images, that have a class */
} cd_class_statistics;

/* Sizes are those once images are fitted to `fitted_side`, unless that is 0. The dataset has instances. */
cp_status cd_measure_classes(const cp_dataset *dataset, int fitted_side, cd_class_statistics *statistics,
                             cp_error *error);

#endif
