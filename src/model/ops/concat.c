/* Joins feature maps along their channels. */
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)settings;
    signature->output = cd_feature_map(0, in[0].stride);
    for (int i = 0; i < count; i++) {
        if (in[i].stride != in[0].stride)
            return cp_fail(error, CP_ERROR_ARGUMENT, "its inputs differ in stride");
        if (in[i].channels % CD_BLOCK)
            return cp_fail(error, CP_ERROR_ARGUMENT, "input %d has %d channels, which is no multiple of %d",
                           i, in[i].channels, CD_BLOCK);
        signature->output.channels += in[i].channels;
    }
    return CP_OK;
}

static const cd_test_case cases[] = {
    {.name = "concat",
     .inputs = {{.channels = 16, .stride = 8}, {.channels = 8, .stride = 8}, {.channels = 24, .stride = 8}}},
    {0},
};

const cd_operation cd_concat_op = {
    .name = "concat",
    .least_inputs = 2,
    .most_inputs = CD_MAX_INPUTS,
    .infer = infer,
    .cases = cases,
};
