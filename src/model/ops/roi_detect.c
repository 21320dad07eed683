#include "model/ops/roi_detect.h"

#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    const cd_roi_coder *coder = settings;
    signature->output =
        (cd_value){.domain = CD_LIST, .item_bytes = sizeof(cd_scored_box), .capacity_per_candidate = 1};
    signature->rotated = coder->rotated;
    return cd_check_box_head_outputs(in, count, coder, error);
}

static void put_settings(cp_buffer *out, const void *settings)
{
    cd_put_roi_coder(out, settings);
}

static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    cd_gpu_roi_detect_work work;
    return (cd_gpu_bytes){.scratch = cd_carve_gpu_roi_detect(&work, call, NULL)};
}

static const cd_roi_coder upright = {.stds = {0.1F, 0.1F, 0.2F, 0.3F}};
static const cd_roi_coder rotated = {.rotated = true, .stds = {0.1F, 0.1F, 0.2F, 0.2F, 0.3F}};

#define OPTIONS(...)                                                    \
    .shape = {1, 96, 160}, .detect_options = &(const cd_detect_options) \
    {                                                                   \
        .max_detections = 40, .width = 150, .height = 90, __VA_ARGS__   \
    }

/* Of one class, so that NMS has much to do. */
#define CROWD(title, size, threshold, deviation)                                    \
    {                                                                               \
        .name = (title), .settings = &rotated,                                      \
        .inputs = {{.rois = 120},                                                   \
                   {.channels = 5, .rois = 120, .side = 1, .spread = (deviation)},  \
                   {.channels = 2, .rois = 120, .side = 1}},                        \
        .rotated = true, .shape = {1, size, size},                                  \
        .detect_options = (&(const cd_detect_options){.iou_threshold = (threshold), \
                                                      .candidates = 100,            \
                                                      .max_detections = 100,        \
                                                      .width = (size),              \
                                                      .height = (size)})            \
    }

static const cd_test_case cases[] = {
    {.name = "prediction from RoIs",
     .settings = &upright,
     .inputs = {CD_TEST_BOX_HEAD(4 * CD_TEST_ROI_CLASSES)},
     OPTIONS(.score_threshold = 0.05F, .iou_threshold = 0.1F, .candidates = 100)},
    {.name = "prediction from a cascade, soft-NMS",
     .settings = &upright,
     .inputs = {CD_TEST_BOX_HEAD(4), CD_TEST_BOX_LOGITS, CD_TEST_BOX_LOGITS},
     OPTIONS(.score_threshold = 0.01F, .iou_threshold = 0.05F, .suppression = CD_SOFT_NMS, .candidates = 60)},
    {.name = "prediction from rotated RoIs",
     .settings = &rotated,
     .inputs = {CD_TEST_BOX_HEAD(5)},
     .rotated = true,
     OPTIONS(.score_threshold = 0.02F, .iou_threshold = 0.05F, .candidates = 100)},
    CROWD("prediction from a crowd of rotated RoIs", 128, 0.25F, 2),
    CROWD("prediction from thin rotated RoIs that barely meet", 384, 0.001F, 4),
    {0},
};

const cd_operation cd_roi_detect_op = {
    .name = "roi_detect",
    .kind = CD_DETECTION,
    .settings_bytes = sizeof(cd_roi_coder),
    .least_inputs = CD_BOX_LOGITS + 1,
    .most_inputs = CD_BOX_LOGITS + CD_MOST_STAGES,
    .infer = infer,
    .put_settings = put_settings,
    .takes_rois = true,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
