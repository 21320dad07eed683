#include "model/config/model_settings.h"

#include <string.h>

#include "model/config/tree_builder.h"

const char *cd_model_named_in(const cd_config *config)
{
    return cJSON_GetStringValue(cp_json_get(config->model, "type"));
}

/* The two-stage families share their builder, but each has keys and defaults of its own. */
static bool is_same_kind(const cd_family *a, const cd_family *b)
{
    return a->has_proposals ? a == b : a->build == b->build;
}

const cJSON *cd_model_section_for(const cd_config *config, const cd_model *model)
{
    const char *name = cd_model_named_in(config);
    const cd_model *named = model;
    if (name)
        cd_find_model(name, &named, NULL);
    return is_same_kind(named->family, model->family) ? config->model : NULL;
}

/* The first two choose the model and its start. Ignore regions are always heeded. */
static bool is_setting(const cJSON *member)
{
    static const char *const others[] = {"type", "pretrained", "ignore_iof_thr"};
    for (size_t i = 0; i < CP_COUNT(others); i++)
        if (strcmp(member->string, others[i]) == 0)
            return false;
    return !cJSON_IsNull(member);
}

/* It takes over the value. */
static cp_status set_setting(cJSON **settings, const char *key, cJSON *value, cp_error *error)
{
    if (!*settings)
        *settings = cJSON_CreateObject();
    return cd_set_member(*settings, key, value) ? CP_OK : cp_fail_memory(error, "the model's settings");
}

cp_status cd_overlay_settings(cJSON **settings, const cJSON *object, cp_error *error)
{
    for (const cJSON *member = object ? object->child : NULL; member; member = member->next)
        if (is_setting(member))
            CP_TRY(set_setting(settings, member->string, cJSON_Duplicate(member, true), error));
    return CP_OK;
}

static cp_status check_assigner(const cd_config *config, const cd_model *model, cp_error *error)
{
    const char *own = model->family->assigner;
    if (!config->assigner_type || strcmp(config->assigner_type, own) == 0)
        return CP_OK;
    const char *reason = cd_has_anchors(model->family)
                             ? "its priors are anchor boxes"
                             : "its priors are points, so one that compares anchor boxes, as MaxIoUAssigner "
                               "does, trains a model that predicts nothing";
    return cp_fail(error, CP_ERROR_ARGUMENT, "%s: assigner %.60s cannot work with %s: %s; use %s",
                   config->name, config->assigner_type, model->name, reason, own);
}

cp_status cd_take_model_settings(cJSON **settings, const cd_config *config, const cd_model *model,
                                 cp_error *error)
{
    CP_TRY(check_assigner(config, model, error));
    const cJSON *section = cd_model_section_for(config, model);
    /* Inherited scales would override these. */
    if (cp_json_get(section, "octave_base_scale") || cp_json_get(section, "scales_per_octave"))
        cJSON_DeleteItemFromObjectCaseSensitive(*settings, "scales");
    if (model->family->has_semantic_head && config->data.seg_classes)
        CP_TRY(
            set_setting(settings, "semantic_classes", cJSON_CreateNumber(config->data.seg_classes), error));
    CP_TRY(cd_overlay_settings(settings, config->anchor_assigner, error));
    return cd_overlay_settings(settings, section, error);
}
