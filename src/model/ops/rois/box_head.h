/* What a box head's outputs mean. Its operations take a list of RoIs, their deltas, and their logits. */
#ifndef CD_MODEL_OPS_ROIS_BOX_HEAD_H
#define CD_MODEL_OPS_ROIS_BOX_HEAD_H

#include "model/ops/rois/coders.h"

enum { CD_BOX_ROIS, CD_BOX_DELTAS, CD_BOX_LOGITS };
enum { CD_MOST_STAGES = 3 };

/* The channel of the class's first delta. The classes may share one set. */
CP_ANYWHERE int cd_first_delta_of_class(const cd_roi_coder *coder, cd_tensor deltas, int label)
{
    int count = cd_roi_delta_count(coder);
    return deltas.channels == count ? 0 : label * count;
}

/* Every input from CD_BOX_LOGITS on is the logits of a stage, with the background last. */
cp_status cd_check_box_head_outputs(const cd_value *in, int count, const cd_roi_coder *coder,
                                    cp_error *error);

/* For the test cases. */
#define CD_TEST_BOX_LOGITS CD_TEST_ROI_MAP(CD_TEST_ROI_CLASSES + 1, 1, 2)
#define CD_TEST_BOX_HEAD(deltas) CD_TEST_ROI_LIST, CD_TEST_ROI_MAP(deltas, 1, 1), CD_TEST_BOX_LOGITS

#endif
