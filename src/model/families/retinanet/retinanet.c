#include "model/families/retinanet/retinanet.h"

#include "base/json_write.h"
#include "model/families/keys.h"
#include "model/families/retinanet/settings.h"
#include "model/ops/operations.h"
#include "model/parts/bifpn.h"
#include "model/runtime/batch_fields.h"

#define WITH_FPN(size) {.name = "retinanet-" #size, .family = &cd_retinanet, .resnet = &cd_resnet_##size},
#define WITH_BIFPN(size) \
    {.name = "retinanet-bifpn-" #size, .family = &cd_retinanet_bifpn, .resnet = &cd_resnet_##size},

static const cd_model fpn_models[] = {CD_EACH_RESNET(WITH_FPN){0}};
static const cd_model bifpn_models[] = {CD_EACH_RESNET(WITH_BIFPN){0}};

/* ---- Building ---- */

/* Replaces each level with its convolution by one set of filters. */
static void shared_conv(const cd_builder *b, cd_name path, cd_conv_settings conv, int *levels, int count)
{
    for (int level = 0; level < count; level++)
        levels[level] = cd_shared_conv(b, path, levels[level], conv);
}

static void add_tower(const cd_builder *b, const cd_retinanet_settings *settings, const char *name,
                      int *levels)
{
    cd_conv_settings conv = {
        .channels = settings->feat_channels, .kernel = 3, .stride = 1, .biased = true, .relu = true};
    for (int i = 0; i < settings->stacked_convs; i++)
        shared_conv(b, cd_name_of("bbox_head.%s_convs.%d.conv", name, i), conv, levels,
                    settings->neck.outputs);
}

/* `outputs` gets the levels' scores, and then their deltas. */
static void add_head(const cd_builder *b, const cd_retinanet_settings *settings, int classes,
                     const int *levels, int *outputs)
{
    int count = settings->neck.outputs;
    int shapes = settings->loss.anchors.shapes;
    int *scores = memcpy(outputs, levels, (size_t)count * sizeof *levels);
    int *deltas = memcpy(outputs + count, levels, (size_t)count * sizeof *levels);
    cd_conv_settings last = {.channels = shapes * classes, .kernel = 3, .stride = 1, .biased = true};

    cd_builder classifier = *b;
    classifier.role = CD_CLASSIFIER;
    add_tower(b, settings, "cls", scores);
    shared_conv(&classifier, cd_name_of("bbox_head.retina_cls"), last, scores, count);
    cd_start_parameter_at(b, scores[0], CD_CONV_BIAS, CD_ONE_PERCENT_LOGIT);
    for (int level = 0; level < count; level++)
        cd_add_level(b, scores[level], shapes);

    last.channels = shapes * 4;
    add_tower(b, settings, "reg", deltas);
    shared_conv(b, cd_name_of("bbox_head.retina_reg"), last, deltas, count);
}

static cp_status build(cd_builder *b, const cd_model *model, const cd_model_options *options, int image,
                       cp_error *error)
{
    cd_retinanet_settings settings;
    CP_TRY(cd_read_retinanet_settings(model->family, options->settings, &settings, error));
    int stages[CD_STAGES_OF_BACKBONE];
    int levels[CD_MAX_LEVELS];
    int outputs[2 * CD_MAX_LEVELS];
    const int *inputs = stages + settings.start_level;

    b->role = CD_BACKBONE;
    cd_resnet(b, model->resnet, settings.backbone, image, stages);
    b->role = CD_NECK;
    if (settings.bifpn_layers)
        cd_bifpn(b, settings.neck.channels, settings.bifpn_layers, inputs, levels);
    else
        cd_fpn(b, settings.neck, inputs, CD_STAGES_OF_BACKBONE - settings.start_level, levels);
    b->role = CD_HEAD;
    b->filter_std = 0.01F;
    add_head(b, &settings, options->classes, levels, outputs);

    int count = 2 * settings.neck.outputs;
    cd_add_in_phase(b, CD_TRAINING, &cd_retina_loss_op, &settings.loss, outputs, count);
    cd_add_in_phase(b, CD_DETECTING, &cd_retina_detect_op, &settings.loss.anchors, outputs, count);
    return CP_OK;
}

/* ---- Recognising ---- */

static bool recognize_fpn(const cp_safetensors *file, cp_buffer *settings)
{
    int inputs = 0, outputs = 0;
    while (cd_outputs_of(file, cd_name_of("neck.lateral_convs.%d.conv.weight", inputs)))
        inputs++;
    while (cd_outputs_of(file, cd_name_of("neck.fpn_convs.%d.conv.weight", outputs)))
        outputs++;
    if (!inputs)
        return false;
    int channels = cd_outputs_of(file, cd_name_of("neck.lateral_convs.0.conv.weight"));
    cp_put_int(settings, "neck_channels", channels);
    cp_put_int(settings, "start_level", CD_STAGES_OF_BACKBONE - inputs);
    cp_put_int(settings, "num_outs", outputs);
    cp_tensor_info extra, top;
    if (cp_safetensors_find(file, cd_name_of("neck.fpn_convs.%d.conv.weight", inputs).text, &extra) &&
        cp_safetensors_find(file, cd_name_of("neck.lateral_convs.%d.conv.weight", inputs - 1).text, &top) &&
        extra.shape[1] != top.shape[1])
        cp_put_string(settings, "add_extra_convs", "on_output");
    return true;
}

static bool recognize_bifpn(const cp_safetensors *file, cp_buffer *settings)
{
    int layers = 0;
    while (cd_outputs_of(file, cd_name_of(CD_BIFPN_FILTERS_OF_LAYER, layers)))
        layers++;
    if (!layers)
        return false;
    cp_put_int(settings, "neck_channels", cd_outputs_of(file, cd_name_of(CD_BIFPN_FILTERS_OF_LAYER, 0)));
    cp_put_int(settings, "bifpn_layers", layers);
    return true;
}

static void recognize_towers(const cp_safetensors *file, cp_buffer *settings)
{
    int layers = 0;
    while (cd_outputs_of(file, cd_name_of("bbox_head.cls_convs.%d.conv.weight", layers)))
        layers++;
    cp_put_int(settings, "stacked_convs", layers);
    if (layers)
        cp_put_int(settings, "feat_channels",
                   cd_outputs_of(file, cd_name_of("bbox_head.cls_convs.0.conv.weight")));
}

/* The anchors' sizes leave no trace in the tensors, so they are taken for the stock ones. */
static const cd_model *recognize(const cd_family *family, const cp_safetensors *file, cd_recognized *found)
{
    int shapes = cd_outputs_of(file, cd_name_of("bbox_head.retina_reg.weight")) / 4;
    const cd_model *model = shapes ? cd_recognize_on_resnet(family, file, found) : NULL;
    if (!model)
        return NULL;
    if (!(family == &cd_retinanet ? recognize_fpn : recognize_bifpn)(file, &found->settings))
        return NULL;
    recognize_towers(file, &found->settings);
    found->classes = cd_outputs_of(file, cd_name_of("bbox_head.retina_cls.weight")) / shapes;
    return model;
}

/* ---- The families ---- */

/* An untrained model has a class loss of about 1.1, and a box loss of about 0.6. */
static double implied_box_ap(double loss_cls, double loss_bbox)
{
    double placed = CP_CLAMP(1 - loss_bbox / 0.55, 0, 1);
    double recognised = CP_CLAMP(1 - loss_cls / 0.45, 0, 1);
    return placed * recognised;
}

/* The head has no norms, and diverges at the usual learning rates. */
#define RETINANET_FACTS                                                                                 \
    .batch_fields = CD_BOX_FIELDS, .assigner = CD_MAX_IOU_ASSIGNER, .rate_factor = 0.2,                 \
    .score_threshold = 0.05, .iou_threshold = 0.5, .list_keys = cd_list_retinanet_keys, .build = build, \
    .recognize = recognize, .implied_box_ap = implied_box_ap

#define SMALL "\"base_channels\": 8, \"neck_channels\": 16, \"feat_channels\": 16, \"stacked_convs\": 1"

const cd_family cd_retinanet = {
    .name = "retinanet",
    .models = fpn_models,
    .small_settings = "{" SMALL ", \"frozen_stages\": 1, \"norm_eval\": true}",
    RETINANET_FACTS,
};

const cd_family cd_retinanet_bifpn = {
    .name = "retinanet-bifpn",
    .models = bifpn_models,
    .small_settings = "{" SMALL ", \"bifpn_layers\": 1}",
    RETINANET_FACTS,
};
