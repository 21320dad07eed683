#include "model/families/rtmdet/rtmdet.h"

#include "model/families/rtmdet/head.h"
#include "model/ops/operations.h"
#include "model/ops/rtmdet_loss.h"
#include "model/parts/pafpn.h"

#define MODEL(size_name, deepen, widen)                                                             \
    {                                                                                               \
        .name = "rtmdet-ins-" size_name, .family = &cd_rtmdet_ins, .size = &(const cd_cspnext_size) \
        {                                                                                           \
            .depth = (deepen), .width = (widen)                                                     \
        }                                                                                           \
    }

/* The size is that of the neck and the head. */
#define ON_RESNET(backbone, neck)                                                   \
    {                                                                               \
        .name = "rtmdet-ins-" #backbone, .family = &cd_rtmdet_ins, .size = &(neck), \
        .resnet = &cd_resnet_##backbone                                             \
    }

static const cd_cspnext_size like_tiny = {.depth = 0.167, .width = 0.375};
static const cd_cspnext_size like_m = {.depth = 0.67, .width = 0.75};

static const cd_model models[] = {
    MODEL("nano", 0.167, 0.25), MODEL("tiny", 0.167, 0.375),
    MODEL("s", 0.33, 0.5),      MODEL("m", 0.67, 0.75),
    MODEL("l", 1, 1),           MODEL("x", 1.33, 1.25),
    ON_RESNET(r18, like_tiny),  ON_RESNET(r34, like_tiny),
    ON_RESNET(r50, like_m),     ON_RESNET(r101, like_m),
    ON_RESNET(x101, like_m),    {0},
};

static cp_status read_settings(const cd_model *model, const cJSON *section, cd_backbone_settings *backbone,
                               cp_error *error)
{
    cp_arg keys[CD_MOST_MODEL_KEYS];
    cd_list_backbone_keys(model->family, keys);
    cp_value values[CD_BACKBONE_KEY_COUNT] = {0};
    CP_TRY(cp_args_read(keys, section, values, error));
    *backbone = cd_backbone_settings_of(values);
    if (!model->resnet && (backbone->norm_eval || values[CD_BASE_CHANNELS].count))
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "norm_eval and base_channels are for ResNets; a schedule.freeze_norms_from of 0 keeps the "
            "running statistics of any model");
    return CP_OK;
}

/* A ResNet's maps are too wide for the neck, so MMDetection's ChannelMapper comes first. */
static void add_neck_for_resnet(const cd_builder *b, const cd_model *model, int levels[CD_LEVELS])
{
    int channels = model->resnet->bottleneck ? 256 : 128;
    for (int i = 0; i < CD_LEVELS; i++)
        levels[i] = cd_silu_conv(b, cd_name_of("neck.0.convs.%d", i), levels[i], channels, 1, 1);
    cd_cspnext_pafpn(b, model->size, "neck.1", levels, CD_LEVELS);
}

static cp_status build(cd_builder *b, const cd_model *model, const cd_model_options *options, int image,
                       cp_error *error)
{
    cd_backbone_settings backbone;
    CP_TRY(read_settings(model, options->settings, &backbone, error));
    int stages[CD_STAGES_OF_BACKBONE];
    int *levels = stages + CD_STAGES_OF_BACKBONE - CD_LEVELS;
    int outputs[CD_HEAD_TENSORS];

    b->role = CD_BACKBONE;
    if (model->resnet)
        cd_resnet(b, model->resnet, backbone, image, stages);
    else
        cd_cspnext(b, model->size, backbone, image, stages);
    b->role = CD_NECK;
    if (model->resnet)
        add_neck_for_resnet(b, model, levels);
    else
        cd_cspnext_pafpn(b, model->size, "neck", levels, CD_LEVELS);
    b->role = CD_HEAD;
    b->filter_std = 0.01F;
    cd_rtmdet_head(b, levels, options, options->fine_masks ? stages[0] : CD_NONE, outputs);

    cd_add_in_phase(b, CD_TRAINING, &cd_rtmdet_loss_op, NULL, outputs, CD_HEAD_TENSORS);
    cd_add_in_phase(b, CD_DETECTING, &cd_rtmdet_detect_op, NULL, outputs, 2 * CD_LEVELS);
    cd_add_in_phase(b, CD_MASKING, &cd_rtmdet_mask_op, NULL, outputs + 2 * CD_LEVELS, CD_LEVELS + 1);
    return CP_OK;
}

/* The stem's width tells CSPNeXt's size. */
static const cd_model *recognize(const cd_family *family, const cp_safetensors *file, cd_recognized *found)
{
    const char *stem = "backbone.stem.2.conv.weight";
    cp_tensor_info tensor;
    bool has_head = cp_safetensors_find(file, CD_CLASSIFIER_PATH "0.weight", &tensor);
    if (has_head)
        found->classes = (int)CP_MIN(tensor.shape[0], 100000);
    found->fine_masks = cp_safetensors_find(file, CD_FINE_HEAD_PATH "projection.bias", &tensor);
    if (!cp_safetensors_find(file, stem, &tensor) &&
        !cp_safetensors_find(file, cd_without_backbone(stem), &tensor))
        return has_head ? cd_recognize_on_resnet(family, file, found) : NULL;
    for (const cd_model *model = models; !model->resnet; model++)
        if (cd_widen(model->size, 64) == tensor.shape[0])
            return model;
    return NULL;
}

/* The box loss gives the positives' mean GIoU, and so the share of COCO's thresholds, 0.5 to 0.95, that a
 * typical box passes. The class loss is near 1 for a model that cannot yet tell objects from background. */
static double implied_box_ap(double loss_cls, double loss_bbox)
{
    double giou = 1 - loss_bbox / CD_BOX_LOSS_WEIGHT;
    double placed = CP_CLAMP((giou - 0.5) / 0.5, 0, 1);
    double recognised = CP_CLAMP(1 - loss_cls / 0.8, 0, 1);
    return placed * recognised;
}

const cd_family cd_rtmdet_ins = {
    .name = "rtmdet-ins",
    .models = models,
    .batch_fields = CD_BOX_FIELDS | CD_MASK_FIELDS,
    .assigner = CD_SOFT_LABEL_ASSIGNER,
    .has_norms_in_head = true,
    .rate_factor = 1,
    .small_settings = "{}",
    .score_threshold = 0.05,
    .iou_threshold = 0.6,
    .list_keys = cd_list_backbone_keys,
    .build = build,
    .recognize = recognize,
    .implied_box_ap = implied_box_ap,
};
