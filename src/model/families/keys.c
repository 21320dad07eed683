#include "model/families/keys.h"

cp_status cd_read_anchor_shapes(const cp_value *ratios, const cp_value *scales, cd_anchors *anchors,
                                cp_error *error)
{
    if (scales->count * ratios->count > CD_MAX_ANCHOR_SHAPES)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%d scales times %d ratios are over %d anchors a cell; use fewer", scales->count,
                       ratios->count, CD_MAX_ANCHOR_SHAPES);
    cd_shape_anchors(anchors, ratios->numbers, ratios->count, scales->numbers, scales->count);
    return CP_OK;
}

cp_status cd_check_iou_thresholds(const cd_max_iou_settings *assigner, const char *prefix, cp_error *error)
{
    if (assigner->negative_iou > assigner->positive_iou)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%sneg_iou_thr is %g, and must not be above %spos_iou_thr, which is %g", prefix,
                       assigner->negative_iou, prefix, assigner->positive_iou);
    return CP_OK;
}

int cd_outputs_of(const cp_safetensors *file, cd_name weight)
{
    cp_tensor_info tensor;
    return cp_safetensors_find(file, weight.text, &tensor) ? (int)CP_MIN(tensor.shape[0], 1 << 24) : 0;
}
