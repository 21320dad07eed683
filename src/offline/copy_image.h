#ifndef CP_OFFLINE_COPY_IMAGE_H
#define CP_OFFLINE_COPY_IMAGE_H

#include "coco/dataset.h"

/* Copies an image's file. An orientation that the labels do not follow is left out, or other loaders would
 * turn the copy away from them. */
cp_status cp_copy_image(const cp_dataset *dataset, const cp_image *image, const char *to, cp_error *error);

#endif
