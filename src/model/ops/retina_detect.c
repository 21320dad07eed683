/* From RetinaNet's scores and deltas to detections, for a batch of one: each level's best candidates over the
 * threshold, clipped to the image, and then NMS within each class. Its settings are a cd_anchors, and a
 * detection's prior is its anchor's number. */
#include "model/ops/gpu_detect.h"
#include "model/ops/operations.h"
#include "model/ops/retina/head.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    signature->output = (cd_value){
        .domain = CD_LIST, .item_bytes = sizeof(cd_scored_box), .capacity_per_candidate = count / 2};
    return cd_check_anchor_outputs(in, count, settings, 4, error);
}

static void put_settings(cp_buffer *out, const void *settings)
{
    cd_put_anchors(out, settings);
}

static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    cd_gpu_detect_work work;
    return (cd_gpu_bytes){.scratch = cd_carve_gpu_detect_work(&work, call, cd_retina_levels(call), NULL)};
}

static const cd_anchors anchors = CD_TEST_ANCHORS;

#define CASE(title, ...)                                                                                  \
    {                                                                                                     \
        .name = (title), .settings = &anchors, .inputs = {CD_TEST_RETINA_OUTPUTS}, .shape = {1, 96, 160}, \
        .detect_options = &(const cd_detect_options)                                                      \
        {                                                                                                 \
            .max_detections = 40, .width = 150, .height = 90, __VA_ARGS__                                 \
        }                                                                                                 \
    }

static const cd_test_case cases[] = {
    CASE("prediction from anchors", .score_threshold = 0.05F, .iou_threshold = 0.1F, .candidates = 100),
    CASE("prediction from anchors, soft-NMS", .score_threshold = 0.3F, .iou_threshold = 0.05F,
         .suppression = CD_SOFT_NMS, .candidates = 20),
    {0},
};

const cd_operation cd_retina_detect_op = {
    .name = "retina_detect",
    .kind = CD_DETECTION,
    .settings_bytes = sizeof(cd_anchors),
    .least_inputs = 2,
    .most_inputs = 2 * CD_MAX_LEVELS,
    .infer = infer,
    .put_settings = put_settings,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
