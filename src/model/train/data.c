#include "model/train/data.h"

#include <stdlib.h>

#include "base/memory.h"
#include "model/config/dataset.h"
#include "model/config/pipelines.h"
#include "transforms/pipeline.h"

/* The names point into the list, and end with NULL. */
static const char **names_in(const cJSON *list)
{
    const char **names = cp_alloc((size_t)cJSON_GetArraySize(list) + 1, sizeof *names);
    size_t count = 0;
    for (const cJSON *name = names && list ? list->child : NULL; name; name = name->next)
        names[count++] = cJSON_GetStringValue(name);
    return names;
}

static cp_status map_labels(cd_training_data *data, cp_error *error)
{
    size_t labels = cp_dataset_class_count(data->dataset);
    data->class_of_label = cp_alloc(labels, sizeof *data->class_of_label);
    if (!data->class_of_label)
        return cp_fail_memory(error, "the classes");
    for (size_t label = 0; label < labels; label++)
        data->class_of_label[label] = (int)label;
    return CP_OK;
}

cp_status cd_open_training_set(cd_training_data *data, const cd_train_options *options, const cJSON *classes,
                               const char *seg_maps, cd_events *events, cp_error *error)
{
    const char **names = names_in(classes);
    if (!names)
        return cp_fail_memory(error, "the classes");
    cp_dataset_request request = {
        .images = options->images,
        .threads = options->threads,
        .classes = classes && !options->class_file ? names : NULL,
        .class_file = options->class_file,
        .seg_maps = seg_maps,
        .reading = CP_READING_OF(options),
        .source = {.format = options->format, .split = options->split, .default_split = "train"},
    };
    cp_status status =
        cd_open_dataset(events, options->annotations, request, options->strict, &data->dataset, NULL, error);
    free(names);
    CP_TRY(status);
    cp_dataset *dataset = data->dataset;
    /* Resuming compares the classes itself, and the loader state in a resume file never names them. */
    dataset->classes_listed = false;
    if (!dataset->instance_count)
        return cp_fail(error, CP_ERROR_DATA, "%s: it has no instances to train on; %s", dataset->path.text,
                       dataset->crowd_count ? "--crowds-as-instances reads its crowds as instances"
                                            : "see what `cocoprep check` says");
    return map_labels(data, error);
}

static bool has_masks(const cp_dataset *dataset)
{
    for (size_t i = 0; i < dataset->instance_count + dataset->crowd_count; i++) {
        const cp_annotation *annotation = &dataset->annotations[dataset->grouped[i]];
        if (!annotation->crowd && annotation->shape_kind != CP_SHAPE_NONE)
            return true;
    }
    return false;
}

cp_status cd_take_classes(const cp_dataset *dataset, const cd_config *config, cd_metadata *metadata,
                          cp_error *error)
{
    metadata->named = true;
    metadata->boxes_only = !has_masks(dataset);
    for (size_t label = 0; label < cp_dataset_class_count(dataset); label++)
        CP_TRY(cd_metadata_add_label(metadata, dataset, label, error));
    CP_TRY(cd_metadata_list_categories(metadata, dataset, error));
    if (config->class_count && config->class_count != metadata->class_count)
        return cp_fail(
            error, CP_ERROR_DATA,
            "%s: num_classes is %d, and the labels of %s have %d classes; correct it or leave it out",
            config->name, config->class_count, dataset->path.text, metadata->class_count);
    return CP_OK;
}

static cp_status read_pipelines(cd_training_data *data, const cd_config *config, cp_error *error)
{
    data->stages = config->stage2_pipeline ? 2 : 1;
    if (config->pipeline)
        CP_TRY(cd_read_pipeline(config, config->pipeline, "pipeline", &data->pipelines[0], error));
    else
        CP_TRY(cd_plain_pipeline(data->dataset, &data->pipelines[0], error));
    if (config->stage2_pipeline)
        CP_TRY(cd_read_pipeline(config, config->stage2_pipeline, "stage2", &data->pipelines[1], error));
    for (int stage = 0; stage < data->stages; stage++)
        if (data->pipelines[stage]->views > 1)
            return cp_fail(
                error, CP_ERROR_ARGUMENT,
                "%s: MultiScaleFlipAug is for testing; train with RandomChoiceResize and RandomFlip",
                config->name);
    return CP_OK;
}

/* The first assumption that was made in reading any of the config's pipelines. */
static cp_status note_assumption(const cd_training_data *data, const cd_config *config, cd_events *events,
                                 cp_error *error)
{
    const char *note = NULL;
    for (int stage = 0; stage < data->stages && !note; stage++)
        note = data->pipelines[stage]->note;
    if (!note && config->val_pipeline) {
        cp_pipeline *validation;
        CP_TRY(cd_read_pipeline(config, config->val_pipeline, "val_pipeline", &validation, error));
        note = validation->note;
        cp_pipeline_free(validation);
    }
    if (note)
        cd_note(events, "%s: %s", config->name, note);
    return CP_OK;
}

cp_status cd_open_pipelines(cd_training_data *data, const cd_config *config, cd_events *events,
                            cp_error *error)
{
    CP_TRY(read_pipelines(data, config, error));
    return note_assumption(data, config, events, error);
}

void cd_take_normalization(const cd_training_data *data, const cd_metadata *start, cd_metadata *metadata)
{
    const cp_pipeline *pipeline = data->pipelines[0];
    if (pipeline->normalizes) {
        metadata->order = pipeline->is_rgb ? CP_RGB : CP_BGR;
        for (int c = 0; c < 3; c++) {
            int rgb_channel = pipeline->is_rgb ? c : 2 - c;
            metadata->normalization.mean[c] = pipeline->mean[rgb_channel];
            metadata->normalization.std[c] = pipeline->std[rgb_channel];
        }
    } else if (start->named) {
        metadata->normalization = start->normalization;
        metadata->order = start->order;
    }
}

void cd_training_data_free(cd_training_data *data)
{
    for (int stage = 0; stage < CD_STAGES; stage++)
        cp_pipeline_free(data->pipelines[stage]);
    free(data->class_of_label);
    cp_dataset_close(data->dataset);
}
