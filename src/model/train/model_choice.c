#include "model/train/model_choice.h"

#include "model/config/model_settings.h"
#include "model/config/tree_builder.h"
#include "model/weights/hub.h"

/* ---- The model and its start ---- */

static bool asks_pretrained(const cJSON *section)
{
    return cJSON_IsTrue(cp_json_get(section, "pretrained"));
}

static cp_status find_model(const cd_train_options *options, const cd_config *config,
                            const cd_start_file *start, const cd_model **model, cp_error *error)
{
    const char *name = options->model;
    if (!name && start->kind != CD_FROM_SAVED_RUN)
        name = cd_model_named_in(config);
    const cd_model *otherwise =
        start->kind == CD_FROM_IMAGENET ? cd_default_pretrained_model() : start->metadata.model;
    cp_status status = cd_choose_model(name, otherwise, model, error);
    if (status != CP_OK && !options->model)
        cp_error_prefix(error, "%s", config->name);
    return status;
}

/* A new run may take the backbone out of another model. */
static cp_status check_held_model(const cd_start_file *start, const cd_model *model, cp_error *error)
{
    const cd_model *held = start->metadata.model;
    if (!held || held == model ||
        (start->kind == CD_FROM_FILE && held->resnet && held->resnet == model->resnet))
        return CP_OK;
    return cp_fail(error, CP_ERROR_DATA, "%s holds %s, not %s; use --model %s", start->file.path, held->name,
                   model->name, held->name);
}

/* A plan needs no weights. */
static cp_status open_pretrained(const cd_model *model, bool plan_only, cd_start_file *start,
                                 cd_events *events, cp_error *error)
{
    if (!model->resnet)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "the backbone of %s has no pretrained weights to download; use a model on a ResNet, such "
            "as %s, or leave out --pretrained and start from a file with --load-from",
            model->name, cd_default_pretrained_model()->name);
    if (plan_only)
        return CP_OK;
    CP_TRY(cd_fetch_weights(model->resnet->pretrained, events, &start->fetched, error));
    return cd_start_file_open(start, start->fetched.text, error);
}

cp_status cd_choose_model_and_start(const cd_train_options *options, const cd_config *config,
                                    cd_start_file *start, cd_metadata *metadata, cd_events *events,
                                    cp_error *error)
{
    if (options->pretrained && options->load_from)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "--pretrained and --load-from both name the weights to start from; leave one out");
    if (start->file.path) {
        start->kind = CD_FROM_SAVED_RUN;
    } else if (options->load_from) {
        start->kind = CD_FROM_FILE;
        CP_TRY(cd_start_file_open(start, options->load_from, error));
    } else if (options->pretrained || asks_pretrained(config->model)) {
        start->kind = CD_FROM_IMAGENET;
    }
    const cd_model *model;
    CP_TRY(find_model(options, config, start, &model, error));
    CP_TRY(check_held_model(start, model, error));
    cd_metadata_set_model(metadata, model);
    if (config->model && !cd_model_section_for(config, model)) {
        cd_note(events, "%s: its model section is for %s, so %s passes over it", config->name,
                cd_model_named_in(config), model->name);
        if (start->kind == CD_FROM_IMAGENET && !options->pretrained)
            start->kind = CD_FROM_SCRATCH;
    }
    if (start->kind == CD_FROM_IMAGENET)
        return open_pretrained(model, !options->work_dir, start, events, error);
    return CP_OK;
}

/* ---- The settings ---- */

/* As MMDetection's configs fine-tune a ResNet. */
static cp_status add_fine_tuning(cJSON **settings, cp_error *error)
{
    cd_tree_builder builder = {0};
    cJSON *object = cd_add_object(&builder, NULL, NULL);
    cd_add_number(&builder, object, "frozen_stages", 1);
    cd_add_bool(&builder, object, "norm_eval", true);
    return cd_finish_tree(&builder, "the model's settings", settings, error);
}

/* A run of ours on the same model has its own settings, which say how it was trained. */
static cp_status inherit_settings(const cd_start_file *start, cd_metadata *metadata, cp_error *error)
{
    bool same_model = start->metadata.model == metadata->model;
    bool was_trained_here = same_model && start->metadata.input_width;
    if (metadata->model->resnet && start->kind != CD_FROM_SCRATCH && !was_trained_here)
        CP_TRY(add_fine_tuning(&metadata->settings, error));
    CP_TRY(cd_overlay_settings(&metadata->settings, same_model ? start->metadata.settings : NULL, error));
    /* With other classes, the semantic head's classifier starts afresh too. */
    if (!cd_same_classes(metadata, &start->metadata))
        cJSON_DeleteItemFromObjectCaseSensitive(metadata->settings, "semantic_classes");
    return CP_OK;
}

static void warn_of_frozen_scratch(const cd_config *config, const cJSON *settings, cd_events *events)
{
    if (cJSON_GetNumberValue(cp_json_get(settings, "frozen_stages")) >= 0 ||
        cJSON_IsTrue(cp_json_get(settings, "norm_eval")))
        cd_warning(
            events,
            "%s: frozen_stages and norm_eval keep parts of the backbone as they start, and this run starts "
            "from scratch; add --pretrained, or leave them out",
            config->name);
}

cp_status cd_build_trained_network(const cd_config *config, const cd_start_file *start, cd_metadata *metadata,
                                   cd_graph *graph, cd_events *events, cp_error *error)
{
    bool same_model = start->metadata.model == metadata->model;
    metadata->fine_masks =
        config->mask_stride ? config->mask_stride == 4 : same_model && start->metadata.fine_masks;
    metadata->fine_masks &= cd_has_dynamic_masks(metadata->model->family);
    metadata->initial_box_size = config->initial_box_size;
    CP_TRY(inherit_settings(start, metadata, error));
    CP_TRY(cd_take_model_settings(&metadata->settings, config, metadata->model, error));
    CP_TRY(cd_build_network(metadata, config->name, graph, error));
    if (start->kind == CD_FROM_SCRATCH)
        warn_of_frozen_scratch(config, metadata->settings, events);
    return CP_OK;
}
