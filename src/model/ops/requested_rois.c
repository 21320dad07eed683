/* Lists the boxes and classes of the detections whose masks are asked for. Its settings are an int: the most
 * that one call may ask for. */
#include "model/ops/operations.h"
#include "model/ops/rois/rois.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)in, (void)count, (void)error;
    signature->output = cd_roi_list(*(const int *)settings);
    return CP_OK;
}

static const int most = CD_TEST_ROIS;

static const cd_test_case cases[] = {
    {.name = "RoIs of detections", .settings = &most, .shape = {1, 96, 160}, .predicts = true},
    {0},
};

const cd_operation cd_requested_rois_op = {
    .name = "requested_rois",
    .kind = CD_SELECTION,
    .settings_bytes = sizeof(int),
    .infer = infer,
    .cases = cases,
};
