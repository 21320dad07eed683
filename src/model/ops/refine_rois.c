/* Moves each RoI of a list by its deltas, which are the second input, for the next stage of a cascade. Its
 * settings are a cd_roi_coder. All else about the RoIs stays. */
#include "model/ops/operations.h"
#include "model/ops/rois/coders.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count;
    signature->output = cd_roi_list(in[0].capacity_per_image);
    CP_TRY(cd_require_roi_list(in, 0, error));
    return cd_require_roi_map(in, 1, in[0], cd_roi_delta_count(settings), 1, error);
}

static void put_settings(cp_buffer *out, const void *settings)
{
    cd_put_roi_coder(out, settings);
}

static const cd_roi_coder coder = {.stds = {0.1F, 0.1F, 0.2F, 0.3F}};

static const cd_test_case cases[] = {
    {.name = "refining RoIs",
     .settings = &coder,
     .inputs = {CD_TEST_ROI_LIST, CD_TEST_ROI_MAP(4, 1, 2)},
     .shape = {3, 96, 160}},
    {0},
};

const cd_operation cd_refine_rois_op = {
    .name = "refine_rois",
    .kind = CD_SELECTION,
    .settings_bytes = sizeof(cd_roi_coder),
    .least_inputs = 2,
    .most_inputs = 2,
    .infer = infer,
    .put_settings = put_settings,
    .takes_rois = true,
    .cases = cases,
};
