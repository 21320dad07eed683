#include "model/ops/roi_box_loss.h"

#include "model/ops/gpu_sums.h"
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    signature->kept_inputs = (1U << count) - 1;
    return cd_check_box_head_outputs(in, count, &((const cd_roi_box_loss_settings *)settings)->coder, error);
}

static const cd_roi_box_loss_settings upright = {
    .coder = {.stds = {0.1F, 0.1F, 0.2F, 0.3F}}, .class_weight = 1, .box_weight = 1};
static const cd_roi_box_loss_settings rotated = {
    .coder = {.rotated = true, .stds = {0.1F, 0.1F, 0.2F, 0.2F, 0.3F}},
    .beta = 1,
    .class_weight = 0.5F,
    .box_weight = 0.25F};

static const cd_loss_options options = {0};

#define CASE(title, own, deltas, count, turned)                                                           \
    {                                                                                                     \
        .name = (title), .settings = &(own), .inputs = {CD_TEST_BOX_HEAD(deltas)}, .shape = {3, 96, 160}, \
        .instances = (count), .rotated = (turned), .loss_options = &options                               \
    }

static const cd_test_case cases[] = {
    CASE("box head's losses", upright, 4 * CD_TEST_ROI_CLASSES, 30, false),
    CASE("box head's losses, rotated", rotated, 5, 30, true),
    CASE("box head's losses of no instances", upright, 4, 0, false),
    {0},
};

static const char *const loss_names[] = {
    [CD_ROI_LOSS_CLS] = "loss_cls", [CD_ROI_LOSS_BBOX] = "loss_bbox", NULL};

const cd_operation cd_roi_box_loss_op = {
    .name = "roi_box_loss",
    .kind = CD_LOSS,
    .settings_bytes = sizeof(cd_roi_box_loss_settings),
    .least_inputs = 3,
    .most_inputs = 3,
    .infer = infer,
    .loss_names = loss_names,
    .takes_rois = true,
    .gpu_bytes = cd_gpu_plain_loss_bytes,
    .cases = cases,
};
