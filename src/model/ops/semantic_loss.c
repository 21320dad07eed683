#include "model/ops/semantic_loss.h"

#include "model/ops/gpu_sums.h"
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count, (void)settings;
    signature->kept_inputs = 1;
    if (in[0].channels > UINT8_MAX)
        return cp_fail(error, CP_ERROR_ARGUMENT, "a semantic map has %d classes at most", UINT8_MAX);
    return CP_OK;
}

static const float weight = 0.2F;
static const cd_loss_options options = {0};

static const cd_test_case cases[] = {
    {.name = "semantic loss",
     .settings = &weight,
     .inputs = {{.channels = 11, .stride = 8, .spread = 2}},
     .shape = {3, 96, 160},
     .instances = 10,
     .loss_options = &options},
    {0},
};

static const char *const loss_names[] = {"loss_semantic_seg", NULL};

const cd_operation cd_semantic_loss_op = {
    .name = "semantic_loss",
    .kind = CD_LOSS,
    .settings_bytes = sizeof(float),
    .least_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .loss_names = loss_names,
    .gpu_bytes = cd_gpu_plain_loss_bytes,
    .cases = cases,
};
