/* How a recipe measures an object. */
#ifndef CD_MODEL_CONFIG_OBJECT_SIZE_H
#define CD_MODEL_CONFIG_OBJECT_SIZE_H

#include "coco/dataset.h"

static inline double cd_object_side(const cp_annotation *annotation, int axis)
{
    return fmax(annotation->box[axis + 2] - annotation->box[axis], 0.5);
}

static inline double cd_object_size(const cp_annotation *annotation)
{
    return sqrt(cd_object_side(annotation, 0) * cd_object_side(annotation, 1));
}

/* What brings the image's longer side to `fitted_side`; 1 if that is 0. */
static inline double cd_fitting_factor(int fitted_side, const cp_image *image)
{
    return fitted_side ? (double)fitted_side / CP_MAX(image->info.width, image->info.height) : 1;
}

#endif
