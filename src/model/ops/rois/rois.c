#include "model/ops/rois/rois.h"

cp_status cd_require_roi_list(const cd_value *in, int input, cp_error *error)
{
    if (in[input].domain != CD_LIST || !in[input].capacity_per_image)
        return cp_fail(error, CP_ERROR_ARGUMENT, "input %d is no list of RoIs", input);
    return CP_OK;
}

cp_status cd_require_roi_map(const cd_value *in, int input, cd_value list, int channels, int side,
                             cp_error *error)
{
    cd_value map = in[input];
    if (map.domain != CD_ROI_MAP || map.capacity_per_image != list.capacity_per_image)
        return cp_fail(error, CP_ERROR_ARGUMENT, "input %d is no map of its RoIs", input);
    if ((channels && map.channels != channels) || (side && map.side != side))
        return cp_fail(error, CP_ERROR_ARGUMENT, "input %d cannot have %d channels at %dx%d", input,
                       map.channels, map.side, map.side);
    return CP_OK;
}
