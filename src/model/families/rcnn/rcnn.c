#include "model/families/rcnn/rcnn.h"

#include "base/json_write.h"
#include "model/families/keys.h"
#include "model/families/rcnn/network.h"

static cp_status build(cd_builder *b, const cd_model *model, const cd_model_options *options, int image,
                       cp_error *error)
{
    cd_rcnn_settings settings;
    CP_TRY(cd_read_rcnn_settings(model->family, options, &settings, error));
    cd_add_rcnn(b, model->resnet, &settings, image);
    return CP_OK;
}

/* ---- Recognising ---- */

static int outputs_of(const cp_safetensors *file, const char *layer)
{
    return cd_outputs_of(file, cd_name_of("%s.weight", layer));
}

/* Of a layer in the box head or the mask head, or in the first stage's. */
static int outputs_in_head(const cp_safetensors *file, const char *head, const char *layer)
{
    int alone = outputs_of(file, cd_name_of("roi_head.%s.%s", head, layer).text);
    return alone ? alone : outputs_of(file, cd_name_of("roi_head.%s.0.%s", head, layer).text);
}

/* NULL if the tensors are those of none. */
static const cd_family *family_of(const cp_safetensors *file)
{
    int anchors = outputs_of(file, "rpn_head.rpn_cls");
    if (!anchors || !outputs_in_head(file, "bbox_head", "fc_cls"))
        return NULL;
    if (outputs_of(file, "rpn_head.rpn_reg") == 6 * anchors)
        return &cd_oriented_rcnn;
    if (outputs_of(file, "roi_head.mask_head.1.conv_res.conv"))
        return &cd_htc;
    if (outputs_of(file, "roi_head.mask_head.1.conv_logits"))
        return &cd_cascade_mask_rcnn;
    return outputs_of(file, "roi_head.mask_head.conv_logits") ? &cd_mask_rcnn : NULL;
}

static void recognize_mask_head(const cp_safetensors *file, cp_buffer *settings)
{
    int convs = 0;
    while (outputs_in_head(file, "mask_head", cd_name_of("convs.%d.conv", convs).text))
        convs++;
    cp_put_int(settings, "mask_convs", convs);
    cp_put_int(settings, "mask_channels", outputs_in_head(file, "mask_head", "convs.0.conv"));
}

static void recognize_semantic_head(const cp_safetensors *file, cp_buffer *settings)
{
    int classes = outputs_of(file, "roi_head.semantic_head.conv_logits");
    if (classes)
        cp_put_int(settings, "semantic_classes", classes);
    else
        cp_put_bool(settings, "semantic_head", false);
}

/* The anchors' sizes leave no trace in the tensors, so they are taken for the stock ones. */
static const cd_model *recognize(const cd_family *family, const cp_safetensors *file, cd_recognized *found)
{
    const cd_family *held = family_of(file);
    if (!held || held != family)
        return NULL;
    const cd_model *model = cd_recognize_on_resnet(family, file, found);
    if (!model)
        return NULL;
    cp_buffer *settings = &found->settings;
    found->classes = outputs_in_head(file, "bbox_head", "fc_cls") - 1;
    cp_put_int(settings, "neck_channels", outputs_of(file, "neck.lateral_convs.0.conv"));
    cp_put_int(settings, "rpn_channels", outputs_of(file, "rpn_head.rpn_conv"));
    cp_put_int(settings, "fc_channels", outputs_in_head(file, "bbox_head", "shared_fcs.0"));
    if (found->classes > 1) /* with one class, both ways are the same */
        cp_put_bool(settings, "reg_class_agnostic",
                    outputs_in_head(file, "bbox_head", "fc_reg") < 4 * found->classes);
    if (cd_family_has_masks(family))
        recognize_mask_head(file, settings);
    if (family == &cd_htc)
        recognize_semantic_head(file, settings);
    return model;
}

/* ---- The families ---- */

/* From the RPN's losses. It learns before the heads do, so this is lower than for a dense head. */
static double implied_box_ap(double loss_cls, double loss_bbox)
{
    (void)loss_bbox;
    return 0.3 * CP_CLAMP(1 - loss_cls / 0.12, 0, 1);
}

#define MODEL(family_name, own, size) \
    {.name = family_name "-" #size, .family = &(own), .resnet = &cd_resnet_##size},
#define MASK_RCNN(size) MODEL("mask-rcnn", cd_mask_rcnn, size)
#define CASCADE(size) MODEL("cascade-mask-rcnn", cd_cascade_mask_rcnn, size)
#define HTC(size) MODEL("htc", cd_htc, size)
#define ORIENTED(size) MODEL("oriented-rcnn", cd_oriented_rcnn, size)

static const cd_model mask_models[] = {CD_EACH_RESNET(MASK_RCNN){0}};
static const cd_model cascade_models[] = {CD_EACH_RESNET(CASCADE){0}};
static const cd_model htc_models[] = {CD_EACH_RESNET(HTC){0}};
static const cd_model oriented_models[] = {CD_EACH_RESNET(ORIENTED){0}};

enum { BOX_FIELDS = CD_BOX_FIELDS | 1 << CD_FIELD_IMAGE_INDEX };

/* The heads have no norms, and diverge at the usual learning rates. */
#define TWO_STAGE_FACTS                                                         \
    .assigner = CD_MAX_IOU_ASSIGNER, .has_proposals = true, .rate_factor = 0.2, \
    .list_keys = cd_list_rcnn_keys, .build = build, .recognize = recognize, .implied_box_ap = implied_box_ap

#define SMALL                                                                                              \
    "\"base_channels\": 8, \"neck_channels\": 16, \"rpn_channels\": 16, \"fc_channels\": 32, "             \
    "\"frozen_stages\": 1, \"norm_eval\": true, \"scales\": 4, \"roi_samples\": 16, \"rpn_samples\": 64, " \
    "\"train_nms_pre\": 40, \"train_proposals\": 40, \"test_nms_pre\": 40, \"test_proposals\": 20"
#define MASK_FACTS                                                     \
    .batch_fields = BOX_FIELDS | CD_MASK_FIELDS, .iou_threshold = 0.5, \
    .small_settings = "{" SMALL ", \"mask_convs\": 1, \"mask_channels\": 16}", TWO_STAGE_FACTS

const cd_family cd_mask_rcnn = {
    .name = "mask-rcnn", .models = mask_models, .score_threshold = 0.05, MASK_FACTS};

const cd_family cd_cascade_mask_rcnn = {
    .name = "cascade-mask-rcnn", .models = cascade_models, .score_threshold = 0.05, MASK_FACTS};

const cd_family cd_htc = {
    .name = "htc", .models = htc_models, .has_semantic_head = true, .score_threshold = 0.001, MASK_FACTS};

const cd_family cd_oriented_rcnn = {
    .name = "oriented-rcnn",
    .models = oriented_models,
    .batch_fields = BOX_FIELDS | 1 << CD_FIELD_ROTATED_BOXES,
    .small_settings = "{" SMALL "}",
    .score_threshold = 0.05,
    .iou_threshold = 0.1,
    TWO_STAGE_FACTS,
};
