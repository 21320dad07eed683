/* The recipe's scale and crop, which follow the objects, and in a timed run the time too. */
#ifndef CD_MODEL_CONFIG_RECIPE_SIZES_H
#define CD_MODEL_CONFIG_RECIPE_SIZES_H

#include "model/config/dataset_statistics.h"
#include "model/graph/call.h"

/* Each sample is resized by the recipe's scale times one of these. */
enum { CD_RECIPE_JITTERS = 5 };
extern const double cd_recipe_jitters[CD_RECIPE_JITTERS];

typedef struct {
    double scale;
    double side; /* of a square crop, which small images then cut down */
} cd_sample_size;

cd_sample_size cd_best_sample_size(const cd_dataset_statistics *statistics);

/* One step towards cheaper samples. False if objects would then be too small to see or too large for the
 * crop. */
bool cd_shrink_sample_size(const cd_dataset_statistics *statistics, cd_sample_size *size);

cd_shape cd_crop_of(const cd_dataset_statistics *statistics, cd_sample_size size);

#endif
