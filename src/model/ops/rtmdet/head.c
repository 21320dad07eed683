#include "model/ops/rtmdet/head.h"

static cp_status check_levels(const cd_value *in, int channels, const char *what, cp_error *error)
{
    for (int level = 0; level < CD_LEVELS; level++)
        if (!cd_same_shape(in[level], cd_feature_map(channels, CD_FINEST_STRIDE << level)))
            return cp_fail(error, CP_ERROR_ARGUMENT, "the %s of level %d need %d channels at stride %d", what,
                           level, channels, CD_FINEST_STRIDE << level);
    return CP_OK;
}

cp_status cd_check_box_outputs(const cd_value *in, cp_error *error)
{
    CP_TRY(check_levels(in, in[0].channels, "scores", error));
    return check_levels(in + CD_LEVELS, 4, "boxes", error);
}

cp_status cd_check_mask_outputs(const cd_value *in, cp_error *error)
{
    CP_TRY(check_levels(in, CD_KERNEL_FLOATS, "kernels", error));
    cd_value features = in[CD_LEVELS];
    bool stride_fits = features.stride == CD_FINEST_STRIDE || features.stride == CD_FINEST_STRIDE / 2;
    if (features.channels != CD_PROTOTYPES || !stride_fits)
        return cp_fail(error, CP_ERROR_ARGUMENT, "the mask features need %d channels at stride %d or %d",
                       CD_PROTOTYPES, CD_FINEST_STRIDE, CD_FINEST_STRIDE / 2);
    return CP_OK;
}
