/* Opens a dataset in any format. */
#ifndef CP_FORMATS_OPEN_H
#define CP_FORMATS_OPEN_H

#include "coco/truth.h"

/* Unlike cp_dataset_open, succeeds when no image is usable, so that the problems can be listed. `path` may
 * also be one image. */
cp_status cp_dataset_load(const char *path, const cp_dataset_request *request, cp_dataset **dataset,
                          cp_error *error);
cp_status cp_dataset_require_images(const cp_dataset *dataset, cp_error *error);

/* Calls both, and warns of the problems; if `strict`, any is an error. Close the dataset either way. */
cp_status cp_dataset_load_and_warn(const char *path, const cp_dataset_request *request, bool strict,
                                   cp_warn_fn warn, void *user, cp_dataset **dataset, cp_error *error);

/* The same, and reads the truth in the same pass, with the request's choices and on the images' real sizes. A
 * folder of images leaves it empty. cp_objects_require_usable is left to the caller. */
cp_status cp_dataset_load_with_truth(const char *path, const cp_dataset_request *request, bool strict,
                                     cp_warn_fn warn, void *user, cp_dataset **dataset, cp_truth *truth,
                                     cp_error *error);

#endif
