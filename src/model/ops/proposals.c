#include "model/ops/proposals.h"

#include "base/json_write.h"
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    const cd_proposals_settings *proposals = settings;
    const cd_rpn_coder *coder = &proposals->coder;
    signature->output = cd_roi_list(proposals->most);
    return cd_check_anchor_outputs(in, count, &coder->anchors, cd_rpn_delta_count(coder), error);
}

static void put_settings(cp_buffer *out, const void *settings)
{
    const cd_proposals_settings *proposals = settings;
    cd_put_anchors(out, &proposals->coder.anchors);
    cp_put_bool(out, "rotated", proposals->coder.rotated);
    cp_put_int(out, "candidates", proposals->candidates);
    cp_put_int(out, "most", proposals->most);
    cp_put_float(out, "iou_threshold", proposals->iou_threshold);
}

static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    cd_gpu_proposals_work work;
    return (cd_gpu_bytes){.scratch = cd_carve_gpu_proposals(&work, call, NULL)};
}

static const cd_proposals_settings upright = {
    .coder = {.anchors = CD_TEST_ANCHORS}, .candidates = 200, .most = 150, .iou_threshold = 0.5F};
static const cd_proposals_settings rotated = {.coder = {.anchors = CD_TEST_ANCHORS, .rotated = true},
                                              .candidates = 40,
                                              .most = 150,
                                              .iou_threshold = 0.3F};

static const cd_test_case cases[] = {
    {.name = "proposals", .settings = &upright, .inputs = {CD_TEST_RPN_OUTPUTS(4)}, .shape = {3, 96, 160}},
    {.name = "proposals, rotated",
     .settings = &rotated,
     .inputs = {CD_TEST_RPN_OUTPUTS(6)},
     .shape = {2, 64, 96}},
    {0},
};

const cd_operation cd_proposals_op = {
    .name = "proposals",
    .kind = CD_SELECTION,
    .settings_bytes = sizeof(cd_proposals_settings),
    .least_inputs = 2,
    .most_inputs = 2 * CD_MAX_LEVELS,
    .infer = infer,
    .put_settings = put_settings,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
