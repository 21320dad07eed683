/* Regions of interest, which a two-stage detector passes from one operation to the next in lists.
 *
 * A list has the RoIs of the whole batch, image after image and without gaps. A RoI map has a row for each.
 * It may have more rows than the list has items. RoIAlign fills those with zeros, and a loss gives them no
 * gradient, so they change nothing. */
#ifndef CD_MODEL_OPS_ROIS_ROIS_H
#define CD_MODEL_OPS_ROIS_ROIS_H

#include "base/rotated_box.h"
#include "cocoprep.h"
#include "model/graph/operation.h"
#include "model/ops/box_math.h"

typedef struct {
    float box[5]; /* x1, y1, x2, y2 and 0; or, where boxes are rotated, cx, cy, w, h and the angle */
    int image;
    int instance; /* that it is a positive of, numbered through the batch; else CD_NONE */
    int label;    /* the class of that instance, or of a detection; else 0 */
    int is_truth; /* it began as the instance's own box */
} cd_roi;

/* Any batch's RoIs can then be counted in an int. */
enum { CD_MOST_ROIS_OF_IMAGE = 30000 };

CP_ANYWHERE cd_roi *cd_rois_of(cd_tensor list)
{
    return (cd_roi *)cd_list_items(list);
}

/* The number of the image's first RoI, or of the first of a later image. */
CP_ANYWHERE int cd_first_roi_of_image(cd_tensor list, int image)
{
    int low = 0;
    int high = *cd_list_count(list);
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (cd_rois_of(list)[middle].image < image)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

CP_ANYWHERE void cd_instance_box(const cp_batch *batch, int instance, bool rotated, float box[5])
{
    box[4] = 0;
    for (int i = 0; i < (rotated ? 5 : 4); i++)
        box[i] = rotated ? batch->rotated_boxes[5 * (size_t)instance + (size_t)i]
                         : batch->boxes[4 * (size_t)instance + (size_t)i];
}

CP_ANYWHERE float cd_roi_iou(const float a[5], const float b[5], bool rotated)
{
    return rotated ? cp_rotated_iou(a, b) : cd_iou(a, b);
}

/* ---- For shape inference ---- */

static inline cd_value cd_roi_list(int rois_per_image)
{
    cd_value list = cd_feature_map(0, 0);
    list.domain = CD_LIST;
    list.item_bytes = sizeof(cd_roi);
    list.capacity_per_image = rois_per_image;
    return list;
}

/* With as many rows as `like`, which is a list of RoIs or another map. */
static inline cd_value cd_roi_map(cd_value like, int channels, int side)
{
    cd_value map = cd_feature_map(channels, 0);
    map.domain = CD_ROI_MAP;
    map.capacity_per_image = like.capacity_per_image;
    map.side = side;
    return map;
}

cp_status cd_require_roi_list(const cd_value *in, int input, cp_error *error);

/* A map with a row for each item of the list. Channels or a side of 0 stand for any. */
cp_status cd_require_roi_map(const cd_value *in, int input, cd_value list, int channels, int side,
                             cp_error *error);

/* For the test cases. */
enum { CD_TEST_ROIS = 24, CD_TEST_ROI_CLASSES = 10 };
#define CD_TEST_ROI_LIST     \
    {                        \
        .rois = CD_TEST_ROIS \
    }
#define CD_TEST_ROI_MAP(width, size, deviation)                                          \
    {                                                                                    \
        .channels = (width), .rois = CD_TEST_ROIS, .side = (size), .spread = (deviation) \
    }

#endif
