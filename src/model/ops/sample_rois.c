#include "model/ops/sample_rois.h"

#include "model/ops/operations.h"

static cp_status infer(const cd_value *in, int count, const void *settings, cd_signature *signature,
                       cp_error *error)
{
    (void)count;
    const cd_sample_rois_settings *own = settings;
    if (own->sampler.positives < 1 || own->sampler.positives > own->sampler.samples)
        return cp_fail(error, CP_ERROR_ARGUMENT, "its %d samples cannot have %d positives",
                       own->sampler.samples, own->sampler.positives);
    signature->output = cd_roi_list(own->for_masks ? own->sampler.positives : own->sampler.samples);
    return cd_require_roi_list(in, 0, error);
}

static cd_gpu_bytes gpu_bytes(const cd_call *call)
{
    return (cd_gpu_bytes){.scratch = cd_carve_gpu_sample_rois(&(cd_gpu_sample_rois_work){0}, call, NULL)};
}

#define ASSIGNER .positive_iou = 0.4F, .negative_iou = 0.3F, .least_iou = 0.2F

static const cd_sample_rois_settings upright = {.assigner = {ASSIGNER, .matches_low_quality = true},
                                                .sampler = {.samples = 32, .positives = 16}};
static const cd_sample_rois_settings for_masks = {.assigner = {ASSIGNER, .matches_low_quality = true},
                                                  .sampler = {.samples = 64, .positives = 16, .stream = 2},
                                                  .for_masks = true};
static const cd_sample_rois_settings rotated = {
    .assigner = {ASSIGNER}, .sampler = {.samples = 96, .positives = 64}, .rotated = true};

static const cd_loss_options options = {0};

#define CASE(title, own, count, turned)                                                        \
    {                                                                                          \
        .name = (title), .settings = &(own), .inputs = {{.rois = 150}}, .shape = {3, 96, 160}, \
        .instances = (count), .rotated = (turned), .loss_options = &options                    \
    }

static const cd_test_case cases[] = {
    CASE("sampling RoIs", upright, 30, false),
    CASE("sampling RoIs for masks", for_masks, 96, false),
    CASE("sampling RoIs, rotated", rotated, 40, true),
    CASE("sampling RoIs of no instances", upright, 0, false),
    {0},
};

const cd_operation cd_sample_rois_op = {
    .name = "sample_rois",
    .kind = CD_SELECTION,
    .settings_bytes = sizeof(cd_sample_rois_settings),
    .least_inputs = 1,
    .most_inputs = 1,
    .infer = infer,
    .takes_rois = true,
    .trains_only = true,
    .gpu_bytes = gpu_bytes,
    .cases = cases,
};
