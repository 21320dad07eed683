#include "model/ops/mask_logits.h"

#include "model/ops/conv.h"
#include "model/ops/gpu_sums.h"
#include "model/ops/operations.h"

static cd_parameter filters(const char *name, int first, int second, int kernel)
{
    return (cd_parameter){.name = name,
                          .group = CD_DECAYED,
                          .rank = 4,
                          .shape = {first, second, kernel, kernel},
                          .uniform = 1 / sqrtf((float)(second * kernel * kernel))};
}

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count;
    int classes = ((const cd_mask_logits_settings *)settings)->classes;
    int channels = in[1].channels;
    CP_TRY(cd_require_roi_list(in, 0, error));
    CP_TRY(cd_require_roi_map(in, 1, in[0], 0, 0, error));
    signature->output = cd_roi_map(in[0], 1, 2 * in[1].side);
    signature->parameters[CD_UPSAMPLE_WEIGHT] = filters("upsample_weight", channels, channels, 2);
    signature->parameters[CD_UPSAMPLE_BIAS] = cd_vector("upsample_bias", CD_UNDECAYED, channels, 0);
    signature->parameters[CD_LOGITS_WEIGHT] = filters("weight", classes, channels, 1);
    signature->parameters[CD_LOGITS_BIAS] = cd_vector("bias", CD_UNDECAYED, classes, 0);
    signature->parameter_count = CD_MASK_LOGITS_PARAMETERS;
    signature->kept_inputs = 3;
    return CP_OK;
}

/* As for a 1x1 convolution from the hidden map to the input, with the work after cuDNN's workspace. */
static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    cd_gpu_mask_logits_work work;
    size_t work_bytes = cd_carve_gpu_mask_logits(&work, call, NULL);
    cd_tensor features = call->in[1];
    features.batch = work.hidden.batch;
    cd_tensor packed = {.batch = cd_padded_channels(features.channels),
                        .channels = work.hidden.channels,
                        .height = 1,
                        .width = 1,
                        .precision = features.precision};
    size_t filter_bytes = cd_tensor_bytes(packed);
    size_t cudnn = cd_gpu_cudnn_bytes(work.hidden, features, filter_bytes);
    size_t sums = cd_gpu_sum_bytes(work.hidden, CD_MASK_LOGITS_SUMS);
    return (cd_gpu_bytes){.scratch = cp_size_add(CP_MAX(cudnn, sums), work_bytes), .own = filter_bytes};
}

static const cd_mask_logits_settings settings = {.classes = CD_TEST_ROI_CLASSES};

static const cd_test_case cases[] = {
    {.name = "mask logits",
     .settings = &settings,
     .inputs = {CD_TEST_ROI_LIST, CD_TEST_ROI_MAP(11, 3, 1)},
     .kinked = true,
     .coarse = true},
    {0},
};

const cd_operation cd_mask_logits_op = {
    .name = "mask_logits",
    .settings_bytes = sizeof(cd_mask_logits_settings),
    .least_inputs = 2,
    .most_inputs = 2,
    .infer = infer,
    .costly = true,
    .takes_rois = true,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
