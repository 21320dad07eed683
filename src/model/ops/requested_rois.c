/* Lists the boxes and classes of the detections whose masks are asked for. Its settings are an int: the most
 * that one call may ask for. */
#include "model/ops/mask_runs.h"
#include "model/ops/operations.h"
#include "model/ops/rois/rois.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)in, (void)count, (void)error;
    signature->output = cd_roi_list(*(const int *)settings);
    return CP_OK;
}

static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    return (cd_gpu_bytes){.scratch = cp_size_mul((size_t)call->out.height, sizeof(cd_mask_request))};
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
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
