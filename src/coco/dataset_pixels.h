/* A dataset's `channels` and `intensity`. Where `build` has applied them to a set's images, the set says so
 * in its member "baked_pixels". They are then not applied again, and weights that are trained on it still
 * learn how to read the originals. */
#ifndef CP_COCO_DATASET_PIXELS_H
#define CP_COCO_DATASET_PIXELS_H

#include "coco/dataset.h"

/* Sets `pixels` from the reading. */
cp_status cp_dataset_choose_pixels(cp_dataset *dataset, const cp_reading *reading, cp_error *error);

/* Once the file is read, takes its "baked_pixels" if it has them. It fails if the reading asks for others. */
cp_status cp_dataset_find_baked_pixels(cp_dataset *dataset, const cp_reading *reading, cp_error *error);

/* Whether `build` must write this image as the network sees it, rather than with its own samples. */
bool cp_must_bake_pixels(const cp_dataset *dataset, const cp_image *image);

/* Adds the member to a built set's header, if any image is baked. */
void cp_put_baked_pixels(const cp_dataset *dataset, cp_buffer *header);

#endif
