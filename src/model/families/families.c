#include "model/families/families.h"

#include <string.h>

#include "base/json_write.h"
#include "model/families/rcnn/rcnn.h"
#include "model/families/retinanet/retinanet.h"
#include "model/families/rtmdet/rtmdet.h"

const cd_family *const cd_families[] = {
    &cd_rtmdet_ins,        &cd_retinanet, &cd_retinanet_bifpn, &cd_mask_rcnn,
    &cd_cascade_mask_rcnn, &cd_htc,       &cd_oriented_rcnn,   NULL};

const cd_model *cd_default_model(void)
{
    return &cd_rtmdet_ins.models[1];
}

const cd_model *cd_default_pretrained_model(void)
{
    const cd_model *model = cd_default_model();
    while (!model->resnet)
        model++;
    return model;
}

cp_channel_order cd_order_of_model(const cd_model *model)
{
    return model->resnet ? CP_RGB : CP_BGR;
}

cd_normalization cd_normalization_of_model(const cd_model *model)
{
    if (cd_order_of_model(model) == CP_RGB)
        return (cd_normalization){.mean = {123.675F, 116.28F, 103.53F}, .std = {58.395F, 57.12F, 57.375F}};
    return (cd_normalization){.mean = {103.53F, 116.28F, 123.675F}, .std = {57.375F, 57.12F, 58.395F}};
}

/* With the dash before it. */
static const char *size_of(const cd_model *model)
{
    return model->name + strlen(model->family->name);
}

static cp_status refuse_model(const char *name, cp_error *error)
{
    cp_buffer known = {0};
    for (const cd_family *const *family = cd_families; *family; family++) {
        const cd_model *first = (*family)->models;
        cp_buffer_printf(&known, "%s%s", known.length ? "; or " : "", first->name);
        for (const cd_model *model = first + 1; model->name; model++)
            cp_buffer_printf(&known, "%s%s", model[1].name ? ", " : " or ", size_of(model));
    }
    cp_error_set(error, CP_ERROR_ARGUMENT, "unknown model \"%s\"; use %s", name, cp_buffer_string(&known));
    cp_buffer_free(&known);
    return CP_ERROR_ARGUMENT;
}

cp_status cd_find_model(const char *name, const cd_model **model, cp_error *error)
{
    for (const cd_family *const *family = cd_families; *family; family++) {
        bool by_size = *family == cd_default_model()->family;
        for (const cd_model *known = (*family)->models; known->name; known++) {
            if (strcmp(name, known->name) == 0 || (by_size && strcmp(name, size_of(known) + 1) == 0)) {
                *model = known;
                return CP_OK;
            }
        }
    }
    return refuse_model(name, error);
}

cp_status cd_build_model(cd_graph *graph, const cd_model *model, const cd_model_options *options,
                         cp_error *error)
{
    *graph = CD_EMPTY_GRAPH;
    graph->batch_fields = model->family->batch_fields;
    int image = cd_graph_add_value(graph, cd_feature_map(3, 1));
    cp_status status = model->family->build(&(cd_builder){.graph = graph}, model, options, image, error);
    if (status != CP_OK)
        cp_error_prefix(error, "the settings of %s", model->name);
    return status == CP_OK ? cd_graph_finish(graph, error) : status;
}

const char *cd_without_backbone(const char *tensor)
{
    const char prefix[] = "backbone.";
    return strncmp(tensor, prefix, strlen(prefix)) == 0 ? tensor + strlen(prefix) : tensor;
}

cp_status cd_choose_model(const char *name, const cd_model *held, const cd_model **model, cp_error *error)
{
    if (name)
        return cd_find_model(name, model, error);
    *model = held ? held : cd_default_model();
    return CP_OK;
}

static const cp_arg backbone_keys[] = {
    [CD_FROZEN_STAGES] =
        {.name = "frozen_stages",
         .kind = CP_ARG_NUMBER,
         .min = -1,
         .max = 4,
         .whole = true,
         .help = "With 0 the stem is frozen, and with 1 to 4 so are that many stages after it. The default "
                 "is 1 for a ResNet that starts from trained weights, and otherwise -1."},
    [CD_NORM_EVAL] = {.name = "norm_eval",
                      .kind = CP_ARG_BOOL,
                      .help = "A ResNet's norms keep their running statistics, but still learn their "
                              "scales and shifts. The default is true if it starts from trained weights."},
    [CD_BASE_CHANNELS] =
        {.name = "base_channels",
         .kind = CP_ARG_NUMBER,
         .min = 8,
         .max = 256,
         .whole = true,
         .help = "This is the width of a ResNet's stem, which the other widths follow. The default is 64."},
    {0},
};

void cd_list_backbone_keys(const cd_family *family, cp_arg keys[CD_MOST_MODEL_KEYS])
{
    (void)family;
    memcpy(keys, backbone_keys, sizeof backbone_keys);
}

cd_backbone_settings cd_backbone_settings_of(const cp_value *values)
{
    const cp_value *frozen = &values[CD_FROZEN_STAGES];
    const cp_value *base = &values[CD_BASE_CHANNELS];
    return (cd_backbone_settings){.frozen_stages = frozen->count ? (int)frozen->numbers[0] : -1,
                                  .norm_eval = values[CD_NORM_EVAL].numbers[0] > 0,
                                  .base_channels =
                                      base->count ? (int)base->numbers[0] : CD_RESNET_BASE_CHANNELS};
}

const cd_model *cd_recognize_on_resnet(const cd_family *family, const cp_safetensors *file,
                                       cd_recognized *found)
{
    int base_channels;
    const cd_resnet_size *resnet = cd_recognize_resnet(file, &base_channels);
    for (const cd_model *model = family->models; resnet && model->name; model++) {
        if (model->resnet == resnet) {
            cp_put_int(&found->settings, "base_channels", base_channels);
            return model;
        }
    }
    return NULL;
}
