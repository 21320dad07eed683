/* Making the cd_result of an image. */
#ifndef CD_MODEL_API_RESULT_H
#define CD_MODEL_API_RESULT_H

#include "coco/object_set.h"
#include "cocodet.h"
#include "image/probe.h"

/* It copies the objects, and measures their intensities while the pixels are at hand. A `pixel_size` of 0
 * takes the file's. Free the result whatever happens. */
cp_status cd_make_result(const cp_object_set *objects, const char *path, const cp_image_info *info,
                         double pixel_size, bool rotated, cd_result **result, cp_error *error);

#endif
