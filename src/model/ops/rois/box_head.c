#include "model/ops/rois/box_head.h"

cp_status cd_check_box_head_outputs(const cd_value *in, int count, const cd_roi_coder *coder, cp_error *error)
{
    int classes = in[CD_BOX_LOGITS].channels - 1;
    int deltas = cd_roi_delta_count(coder);
    bool shared = in[CD_BOX_DELTAS].channels == deltas;
    CP_TRY(cd_require_roi_list(in, CD_BOX_ROIS, error));
    for (int stage = CD_BOX_LOGITS; stage < count; stage++)
        CP_TRY(cd_require_roi_map(in, stage, in[CD_BOX_ROIS], CP_MAX(classes, 1) + 1, 1, error));
    return cd_require_roi_map(in, CD_BOX_DELTAS, in[CD_BOX_ROIS], shared ? deltas : classes * deltas, 1,
                              error);
}
