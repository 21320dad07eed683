/* The list of transforms that prepares an image for prediction. Weights carry it in their metadata. */
#ifndef CD_MODEL_CONFIG_TEST_PIPELINE_H
#define CD_MODEL_CONFIG_TEST_PIPELINE_H

#include "base/json_tree.h"

/* Shows objects at the scale of training. If that fits whole images to a size, so does this; otherwise it
 * resizes by `typical_scale`, the samples' median factor. Delete the list with cJSON_Delete. */
cp_status cd_test_pipeline_like(const cp_pipeline *training, double typical_scale, cJSON **list,
                                cp_error *error);

/* Resizes by `scale` or, if that is 0, only shrinks images that are over CD_USUAL_LONGEST_SIDE. With
 * `stretches`, it reaches a multiple of the network's stride by resizing rather than by padding. */
cp_status cd_plain_test_pipeline(double scale, bool stretches, cJSON **list, cp_error *error);

/* Whether it has a ResizeToMultiple, at any depth. `list` may be NULL. */
bool cd_test_pipeline_stretches(const cJSON *list);

/* Refuses transforms that are random or depend on labels. Faults are reported under `name`. */
cp_status cd_read_test_pipeline(const cJSON *list, const char *name, cp_pipeline **pipeline, cp_error *error);

#endif
