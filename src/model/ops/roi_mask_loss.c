#include "model/ops/roi_mask_loss.h"

#include "model/ops/gpu_sums.h"
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count, (void)settings;
    signature->kept_inputs = 3;
    signature->mask_stride = CD_ROI_TARGET_STRIDE;
    CP_TRY(cd_require_roi_list(in, 0, error));
    return cd_require_roi_map(in, 1, in[0], 1, 0, error);
}

static const float weight = 0.5F;
static const cd_loss_options options = {.loss_scale = 64};

#define CASE(title, count)                                                                             \
    {                                                                                                  \
        .name = (title), .settings = &weight, .inputs = {CD_TEST_ROI_LIST, CD_TEST_ROI_MAP(1, 28, 2)}, \
        .shape = {3, 96, 160}, .instances = (count), .positives_only = true, .loss_options = &options  \
    }

static const cd_test_case cases[] = {
    CASE("mask head's loss", 30),
    CASE("mask head's loss of no instances", 0),
    {0},
};

static const char *const loss_names[] = {"loss_mask", NULL};

const cd_operation cd_roi_mask_loss_op = {
    .name = "roi_mask_loss",
    .kind = CD_LOSS,
    .settings_bytes = sizeof(float),
    .least_inputs = 2,
    .most_inputs = 2,
    .infer = infer,
    .loss_names = loss_names,
    .takes_rois = true,
    .gpu_bytes = cd_gpu_plain_loss_bytes,
    .cases = cases,
};
