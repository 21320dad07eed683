/* out = max(in, 0) */
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count, (void)settings, (void)error;
    signature->output = in[0];
    signature->kept_inputs = 1;
    return CP_OK;
}

static const cd_test_case cases[] = {
    {.name = "ReLU", .inputs = {{.channels = 12, .stride = 4}}, .kinked = true},
    {0},
};

const cd_operation cd_relu_op = {
    .name = "relu",
    .least_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .cases = cases,
};
