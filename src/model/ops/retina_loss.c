#include "model/ops/retina_loss.h"

#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    const cd_retina_loss_settings *loss = settings;
    signature->kept_inputs = (1U << count) - 1;
    signature->mask_stride = CD_RETINA_IGNORE_STRIDE;
    return cd_check_anchor_outputs(in, count, &loss->anchors, 4, error);
}

static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    cd_gpu_retina_loss_work work;
    return (cd_gpu_bytes){.scratch = cd_carve_gpu_retina_loss(&work, call, NULL)};
}

static const cd_retina_loss_settings stock = {
    .anchors = CD_TEST_ANCHORS,
    .assigner = {.positive_iou = 0.5F, .negative_iou = 0.4F, .matches_low_quality = true},
    .gamma = 2,
    .alpha = 0.25F,
    .class_weight = 1,
    .box_weight = 1,
};

static const cd_retina_loss_settings changed = {
    .anchors = CD_TEST_ANCHORS,
    .assigner = {.positive_iou = 0.6F, .negative_iou = 0.2F, .matches_low_quality = true, .least_iou = 0.4F},
    .gamma = 1.5F,
    .alpha = 0.4F,
    .beta = 0.11F,
    .class_weight = 0.5F,
    .box_weight = 2,
};

static const cd_loss_options options = {0};

#define CASE(title, own, count, ...)                                                                     \
    {                                                                                                    \
        .name = (title), .settings = &(own), .inputs = {CD_TEST_RETINA_OUTPUTS}, .shape = {__VA_ARGS__}, \
        .instances = (count), .loss_options = &options                                                   \
    }

static const cd_test_case cases[] = {
    CASE("anchors' losses", stock, 30, 3, 96, 160),
    CASE("anchors' losses of a crowd", stock, 96, 1, 64, 96),
    CASE("anchors' losses with other settings", changed, 40, 2, 160, 96),
    CASE("anchors' losses of no instances", stock, 0, 1, 32, 64),
    {0},
};

static const char *const loss_names[] = {
    [CD_RETINA_LOSS_CLS] = "loss_cls", [CD_RETINA_LOSS_BBOX] = "loss_bbox", NULL};

const cd_operation cd_retina_loss_op = {
    .name = "retina_loss",
    .kind = CD_LOSS,
    .settings_bytes = sizeof(cd_retina_loss_settings),
    .least_inputs = 2,
    .most_inputs = 2 * CD_MAX_LEVELS,
    .infer = infer,
    .loss_names = loss_names,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
