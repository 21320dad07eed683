/* out = in[0] + in[1]. The output may be the first input itself, which is how gradients accumulate. */
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count, (void)settings;
    if (in[0].domain == CD_LIST || !cd_same_shape(in[0], in[1]))
        return cp_fail(error, CP_ERROR_ARGUMENT, "its inputs differ in shape");
    signature->output = in[0];
    signature->passed_inputs = 1 << 1; /* the first gets a copy, since each may be added to later */
    return CP_OK;
}

static const cd_test_case cases[] = {
    {.name = "add", .inputs = {{.channels = 12, .stride = 4}, {.channels = 12, .stride = 4}}},
    {0},
};

const cd_operation cd_add_op = {
    .name = "add",
    .least_inputs = 2,
    .most_inputs = 2,
    .infer = infer,
    .takes_rois = true,
    .cases = cases,
};
