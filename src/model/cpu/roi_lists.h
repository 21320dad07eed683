/* For kernels that make each image's RoIs apart, at the start of its share of the list. */
#ifndef CD_MODEL_CPU_ROI_LISTS_H
#define CD_MODEL_CPU_ROI_LISTS_H

#include <string.h>

#include "model/ops/rois/rois.h"

static inline cd_roi *cd_share_of_image(cd_tensor list, int image, int images)
{
    return cd_rois_of(list) + (ptrdiff_t)image * (list.height / images);
}

/* Closes the gaps between the images' shares, and sets the list's count. */
static inline void cd_join_shares(cd_tensor list, const int *counts, int images)
{
    int total = 0;
    for (int image = 0; image < images; image++) {
        memmove(cd_rois_of(list) + total, cd_share_of_image(list, image, images),
                (size_t)counts[image] * sizeof(cd_roi));
        total += counts[image];
    }
    *cd_list_count(list) = total;
}

#endif
