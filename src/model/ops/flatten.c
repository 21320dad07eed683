/* Turns each RoI's map into one pixel, in PyTorch's order: out[(c side + y) side + x] = in[c, y, x]. */
#include "model/ops/operations.h"
#include "model/ops/rois/rois.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count, (void)settings;
    signature->output = cd_roi_map(in[0], in[0].channels * in[0].side * in[0].side, 1);
    return cd_require_roi_map(in, 0, in[0], 0, 0, error);
}

static const cd_test_case cases[] = {
    {.name = "flatten", .inputs = {CD_TEST_ROI_MAP(12, 7, 1)}},
    {0},
};

const cd_operation cd_flatten_op = {
    .name = "flatten",
    .least_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .takes_rois = true,
    .cases = cases,
};
