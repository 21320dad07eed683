#ifndef CP_TRANSFORMS_KEYPOINTS_H
#define CP_TRANSFORMS_KEYPOINTS_H

#include "transforms/sample.h"

/* An instance's keypoints in the sample, with left and right exchanged if it is mirrored. Those that the
 * sample does not show are unlabelled. Returns their count, which is at most the dataset's most. */
size_t cp_instance_keypoints(const cp_sample *sample, const cp_instance *instance, cp_keypoint *moved);

#endif
