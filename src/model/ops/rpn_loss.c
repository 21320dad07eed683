#include "model/ops/rpn_loss.h"

#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    const cd_rpn_coder *coder = &((const cd_rpn_loss_settings *)settings)->coder;
    signature->kept_inputs = (1U << count) - 1;
    signature->mask_stride = CD_ROI_TARGET_STRIDE;
    return cd_check_anchor_outputs(in, count, &coder->anchors, cd_rpn_delta_count(coder), error);
}

static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    cd_gpu_rpn_loss_work work;
    return (cd_gpu_bytes){.scratch = cd_carve_gpu_rpn_loss(&work, call, NULL)};
}

#define ASSIGNER .positive_iou = 0.7F, .negative_iou = 0.3F, .matches_low_quality = true, .least_iou = 0.3F

static const cd_rpn_loss_settings upright = {
    .coder = {.anchors = CD_TEST_ANCHORS},
    .assigner = {ASSIGNER},
    .sampler = {.samples = 64, .positives = 32},
    .class_weight = 1,
    .box_weight = 1,
};

static const cd_rpn_loss_settings rotated = {
    .coder = {.anchors = CD_TEST_ANCHORS, .rotated = true},
    .assigner = {ASSIGNER, .has_border = true},
    .sampler = {.samples = 256, .positives = 128, .stream = 3},
    .beta = 0.11F,
    .class_weight = 0.5F,
    .box_weight = 2,
};

static const cd_loss_options options = {0};

#define CASE(title, own, deltas, count, ...)                                          \
    {                                                                                 \
        .name = (title), .settings = &(own), .inputs = {CD_TEST_RPN_OUTPUTS(deltas)}, \
        .shape = {__VA_ARGS__}, .instances = (count), .loss_options = &options        \
    }

static const cd_test_case cases[] = {
    CASE("RPN losses", upright, 4, 30, 3, 96, 160),
    CASE("RPN losses of a crowd", upright, 4, 96, 1, 64, 96),
    CASE("RPN losses of rotated boxes, within the border", rotated, 6, 40, 2, 160, 96),
    CASE("RPN losses of no instances", upright, 4, 0, 1, 32, 64),
    {0},
};

static const char *const loss_names[] = {
    [CD_RPN_LOSS_CLS] = "loss_rpn_cls", [CD_RPN_LOSS_BBOX] = "loss_rpn_bbox", NULL};

const cd_operation cd_rpn_loss_op = {
    .name = "rpn_loss",
    .kind = CD_LOSS,
    .settings_bytes = sizeof(cd_rpn_loss_settings),
    .least_inputs = 2,
    .most_inputs = 2 * CD_MAX_LEVELS,
    .infer = infer,
    .loss_names = loss_names,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
