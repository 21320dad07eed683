#include "model/ops/channel_attention.h"

#include <math.h>

#include "model/ops/gpu_sums.h"
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count, (void)settings;
    int channels = in[0].channels;
    if (channels % CD_BLOCK)
        return cp_fail(error, CP_ERROR_ARGUMENT, "its %d channels are no multiple of %d", channels, CD_BLOCK);
    signature->output = in[0];
    signature->parameters[CD_ATTENTION_WEIGHT] = (cd_parameter){.name = "weight",
                                                                .group = CD_DECAYED,
                                                                .rank = 4,
                                                                .shape = {channels, channels, 1, 1},
                                                                .uniform = 1 / sqrtf((float)channels)};
    signature->parameters[CD_ATTENTION_BIAS] =
        (cd_parameter){.name = "bias", .group = CD_UNDECAYED, .rank = 1, .shape = {channels}};
    signature->parameter_count = 2;
    signature->kept_inputs = 1;
    return CP_OK;
}

static size_t saved_bytes(const cd_call *call)
{
    return 2 * (size_t)call->in[0].batch * (size_t)call->in[0].channels * sizeof(float);
}

/* Its own are the gradients of what it saves. */
static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    return (cd_gpu_bytes){.scratch = cd_gpu_sum_bytes(call->in[0], 1), .own = saved_bytes(call)};
}

static const cd_test_case cases[] = {
    {.name = "attention", .inputs = {{.channels = 48, .stride = 4, .mean = 0.5F}}},
    {.name = "attention, frozen", .inputs = {{.channels = 16, .stride = 16, .mean = 0.5F}}, .frozen = true},
    {0},
};

const cd_operation cd_channel_attention_op = {
    .name = "channel_attention",
    .least_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .saved_bytes = saved_bytes,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
