#include "model/ops/paste_masks.h"

#include "model/ops/operations.h"
#include "model/ops/rois/box_head.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)settings;
    signature->output =
        (cd_value){.domain = CD_LIST, .item_bytes = sizeof(cd_run), .capacity = CD_MASK_LIST_CAPACITY};
    signature->mask_stride = 1;
    for (int i = 0; i < count; i++)
        CP_TRY(cd_require_roi_map(in, i, in[0], 1, in[0].side, error));
    return CP_OK;
}

static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    return (cd_gpu_bytes){.scratch = cd_carve_gpu_paste_masks(&(cd_gpu_mask_work){0}, call, NULL)};
}

#define LOGITS CD_TEST_ROI_MAP(1, 28, 2)

static const cd_test_case cases[] = {
    {.name = "pasting masks", .inputs = {LOGITS}, .shape = {1, 128, 160}},
    {.name = "pasting a cascade's masks", .inputs = {LOGITS, LOGITS, LOGITS}, .shape = {1, 128, 160}},
    {0},
};

const cd_operation cd_paste_masks_op = {
    .name = "paste_masks",
    .kind = CD_MASK,
    .least_inputs = 1,
    .most_inputs = CD_MOST_STAGES,
    .infer = infer,
    .takes_rois = true,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
