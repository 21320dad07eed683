#include "model/ops/upsample.h"

#include "base/json_write.h"
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count;
    const cd_upsample_settings *upsample = settings;
    if (upsample->stride < 1 || (upsample->stride > in[0].stride && !upsample->aligns_corners))
        return cp_fail(error, CP_ERROR_ARGUMENT, "it cannot go from stride %d to stride %d", in[0].stride,
                       upsample->stride);
    signature->output = cd_feature_map(in[0].channels, upsample->stride);
    return CP_OK;
}

static void put_settings(cp_buffer *out, const void *settings)
{
    const cd_upsample_settings *upsample = settings;
    cp_put_int(out, "stride", upsample->stride);
    cp_put_bool(out, "bilinear", upsample->bilinear);
    if (upsample->aligns_corners)
        cp_put_bool(out, "align_corners", true);
}

static const cd_upsample_settings nearest_8 = {.stride = 8};
static const cd_upsample_settings nearest_4 = {.stride = 4};
static const cd_upsample_settings bilinear_8 = {.stride = 8, .bilinear = true};
static const cd_upsample_settings bilinear_4 = {.stride = 4, .bilinear = true};
static const cd_upsample_settings aligned_8 = {.stride = 8, .bilinear = true, .aligns_corners = true};

/* At stride 4 the tests' maps have odd sides. */
static const cd_test_case cases[] = {
    {.name = "nearest x2", .settings = &nearest_8, .inputs = {{.channels = 16, .stride = 16}}},
    {.name = "nearest to odd sides", .settings = &nearest_4, .inputs = {{.channels = 8, .stride = 16}}},
    {.name = "bilinear x2", .settings = &bilinear_8, .inputs = {{.channels = 16, .stride = 16}}},
    {.name = "bilinear x4", .settings = &bilinear_8, .inputs = {{.channels = 8, .stride = 32}}},
    {.name = "bilinear to odd sides", .settings = &bilinear_4, .inputs = {{.channels = 8, .stride = 16}}},
    {.name = "bilinear x4 with aligned corners",
     .settings = &aligned_8,
     .inputs = {{.channels = 8, .stride = 32}}},
    {.name = "bilinear halving with aligned corners",
     .settings = &aligned_8,
     .inputs = {{.channels = 12, .stride = 4}}},
    {0},
};

const cd_operation cd_upsample_op = {
    .name = "upsample",
    .settings_bytes = sizeof(cd_upsample_settings),
    .least_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .put_settings = put_settings,
    .cases = cases,
};
