#include "model/ops/rtmdet_detect.h"

#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count, (void)settings;
    signature->output = (cd_value){
        .domain = CD_LIST, .item_bytes = sizeof(cd_scored_box), .capacity_per_candidate = CD_LEVELS};
    return cd_check_box_outputs(in, error);
}

/* The candidates, as a list like the output. */
static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    return (cd_gpu_bytes){.own =
                              cd_value_bytes(call->capacity, call->node->output, call->capacity->predicting)};
}

#define CASE(title, ...)                                                          \
    {                                                                             \
        .name = (title), .inputs = {CD_TEST_BOX_OUTPUTS}, .shape = {1, 128, 160}, \
        .detect_options = &(const cd_detect_options)                              \
        {                                                                         \
            .max_detections = 40, .width = 150, .height = 100, __VA_ARGS__        \
        }                                                                         \
    }

static const cd_test_case cases[] = {
    CASE("prediction with NMS", .score_threshold = 0.05F, .iou_threshold = 0.1F, .candidates = 100),
    CASE("prediction with soft-NMS", .score_threshold = 0.3F, .iou_threshold = 0.05F,
         .suppression = CD_SOFT_NMS, .candidates = 20),
    CASE("prediction from few candidates", .score_threshold = 0.9F, .iou_threshold = 0.6F, .candidates = 100),
    {0},
};

const cd_operation cd_rtmdet_detect_op = {
    .name = "rtmdet_detect",
    .kind = CD_DETECTION,
    .least_inputs = 2 * CD_LEVELS,
    .most_inputs = 2 * CD_LEVELS,
    .infer = infer,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
