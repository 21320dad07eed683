#include "model/ops/roi_align.h"

#include "base/json_write.h"
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    const cd_roi_align_settings *align = settings;
    CP_TRY(cd_require_roi_list(in, 0, error));
    for (int i = 1; i < count; i++)
        if (in[i].domain != CD_FEATURE_MAP || in[i].channels != in[1].channels)
            return cp_fail(error, CP_ERROR_ARGUMENT, "its levels must be feature maps of one width");
    if (align->side < 1 || (align->rotated && !align->samples))
        return cp_fail(error, CP_ERROR_ARGUMENT, "it needs a side, and rotated RoIs a number of samples");
    signature->output = cd_roi_map(in[0], in[1].channels, align->side);
    signature->kept_inputs = 1;
    return CP_OK;
}

static void put_settings(cp_buffer *out, const void *settings)
{
    const cd_roi_align_settings *align = settings;
    cp_put_int(out, "side", align->side);
    cp_put_int(out, "samples", align->samples);
    cp_put_int(out, "pooled", CP_MAX(align->pooled, 1));
    cp_put_float(out, "finest_scale", align->finest_scale);
    cp_put_bool(out, "rotated", align->rotated);
}

static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    return (cd_gpu_bytes){.scratch = cp_size_mul((size_t)call->in[0].height, sizeof(cd_gpu_placed_roi))};
}

#define SETTINGS(...) .settings = (&(const cd_roi_align_settings){.finest_scale = 10, __VA_ARGS__})
#define LEVELS                                                    \
    {.channels = 20, .stride = 2}, {.channels = 20, .stride = 4}, \
    {                                                             \
        .channels = 20, .stride = 8                               \
    }

static const cd_test_case cases[] = {
    {.name = "RoIAlign", SETTINGS(.side = 7), .inputs = {CD_TEST_ROI_LIST, LEVELS}},
    {.name = "RoIAlign of one level, pooled",
     SETTINGS(.side = 3, .pooled = 2),
     .inputs = {CD_TEST_ROI_LIST, {.channels = 8, .stride = 4}}},
    {.name = "RoIAlign, rotated",
     SETTINGS(.side = 7, .samples = 2, .rotated = true),
     .inputs = {CD_TEST_ROI_LIST, LEVELS},
     .rotated = true},
    {.name = "RoIAlign of many wide RoIs", /* more RoIs and channels than a block of a GPU takes at once */
     SETTINGS(.side = 1),
     .inputs = {{.rois = 260}, {.channels = 264, .stride = 16}}},
    {0},
};

const cd_operation cd_roi_align_op = {
    .name = "roi_align",
    .settings_bytes = sizeof(cd_roi_align_settings),
    .least_inputs = 2,
    .most_inputs = 1 + CD_MAX_LEVELS,
    .infer = infer,
    .put_settings = put_settings,
    .takes_rois = true,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
