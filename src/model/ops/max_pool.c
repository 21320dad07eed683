#include "model/ops/max_pool.h"

#include "base/json_write.h"
#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count;
    const cd_max_pool_settings *pool = settings;
    if (pool->kernel < 1 || pool->kernel % 2 == 0 || pool->stride < 1)
        return cp_fail(error, CP_ERROR_ARGUMENT, "its kernel must be odd, and its stride positive");
    signature->output = cd_feature_map(in[0].channels, in[0].stride * pool->stride);
    signature->kept_inputs = 1;
    return CP_OK;
}

static void put_settings(cp_buffer *out, const void *settings)
{
    const cd_max_pool_settings *pool = settings;
    cp_put_int(out, "kernel", pool->kernel);
    cp_put_int(out, "stride", pool->stride);
}

/* The backward pass notes where each maximum lies. */
static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    return (cd_gpu_bytes){.scratch = cp_size_mul(cd_tensor_elements(call->out), sizeof(int))};
}

static const cd_max_pool_settings wide = {.kernel = 9, .stride = 1};
static const cd_max_pool_settings halving = {.kernel = 3, .stride = 2};
static const cd_max_pool_settings subsampling = {.kernel = 1, .stride = 2};

static const cd_test_case cases[] = {
    {.name = "max pool", .settings = &wide, .inputs = {{.channels = 16, .stride = 8}}},
    {.name = "max pool, stride 2",
     .settings = &halving,
     .inputs = {{.channels = 12, .stride = 4}},
     .kinked = true},
    {.name = "max pool of one pixel", .settings = &subsampling, .inputs = {{.channels = 8, .stride = 4}}},
    {0},
};

const cd_operation cd_max_pool_op = {
    .name = "max_pool",
    .settings_bytes = sizeof(cd_max_pool_settings),
    .least_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .put_settings = put_settings,
    .costly = true,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
