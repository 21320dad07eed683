#include "model/ops/rtmdet_mask.h"

#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)settings;
    signature->output =
        (cd_value){.domain = CD_LIST, .item_bytes = sizeof(cd_run), .capacity = CD_MASK_LIST_CAPACITY};
    signature->mask_stride = in[count - 1].stride;
    return cd_check_mask_outputs(in, error);
}

/* The CPU turns the mask features into planes once, for all the masks of an image. */
static size_t saved_bytes(const cd_call *call)
{
    return CD_MASK_INPUTS * cd_tensor_pixels(call->in[CD_LEVELS]) * sizeof(float);
}

static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    return (cd_gpu_bytes){.scratch = cd_carve_gpu_rtmdet_mask(&(cd_gpu_mask_work){0}, call, NULL)};
}

static const cd_test_case cases[] = {
    {.name = "prediction of masks",
     .inputs = {CD_TEST_MASK_OUTPUTS(8)},
     .shape = {1, 128, 160},
     .priors = 420},
    {.name = "prediction of fine masks",
     .inputs = {CD_TEST_MASK_OUTPUTS(4)},
     .shape = {1, 128, 160},
     .priors = 420},
    {0},
};

const cd_operation cd_rtmdet_mask_op = {
    .name = "rtmdet_mask",
    .kind = CD_MASK,
    .least_inputs = CD_LEVELS + 1,
    .most_inputs = CD_LEVELS + 1,
    .infer = infer,
    .saved_bytes = saved_bytes,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
