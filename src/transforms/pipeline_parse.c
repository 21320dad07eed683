#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/suggest.h"
#include "image/kernels.h"
#include "transforms/args.h"
#include "transforms/pipeline.h"

static cp_status read_custom(const cp_transform *given, const cJSON *json, cp_step *step, cp_error *error)
{
    step->op = &cp_op_custom;
    CP_TRY(cp_copy_options(&step->custom, sizeof step->custom, given, error));
    if (!given->apply || step->custom.max_padding < 0)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "its cp_transform needs an apply function, and no negative max_padding");
    cp_arg args[CP_MAX_ARGS + 1] = {0};
    for (size_t i = 0; given->args && given->args[i].name; i++) {
        if (i == CP_MAX_ARGS)
            return cp_fail(error, CP_ERROR_ARGUMENT, "a transform declares at most %d arguments",
                           CP_MAX_ARGS);
        args[i] = (cp_arg){given->args[i].name, CP_ARG_NUMBER, .min = given->args[i].min,
                           .max = given->args[i].max};
        step->values[i].numbers[0] = given->args[i].default_value;
    }
    return cp_args_read(args, json, step->values, error);
}

static cp_status read_builtin(const cp_op *op, const cJSON *json, cp_pipeline *pipeline, cp_step *step,
                              cp_error *error)
{
    step->op = op;
    CP_TRY(cp_args_read(op->args, json, step->values, error));
    const char *fault = op->prepare ? op->prepare(step, pipeline) : NULL;
    return fault ? cp_fail(error, CP_ERROR_ARGUMENT, "%s", fault) : CP_OK;
}

/* MMDetection's registries allow a scope before the name. */
static const char *without_scope(const char *type)
{
    bool scoped = strncmp(type, "mmdet.", 6) == 0 || strncmp(type, "mmcv.", 5) == 0;
    return scoped ? strchr(type, '.') + 1 : type;
}

static cp_status read_step(const cJSON *json, const char *type, const cp_pipeline_options *options,
                           cp_pipeline *pipeline, cp_error *error)
{
    cp_step *step = &pipeline->steps[pipeline->step_count++];
    cp_suggestion suggestion = {.given = type};
    for (const cp_transform *const *custom = options->transforms; custom && *custom; custom++) {
        if (!(*custom)->name)
            return cp_fail(error, CP_ERROR_ARGUMENT, "a cp_transform in the options has no name");
        if (strcmp((*custom)->name, type) == 0)
            return read_custom(*custom, json, step, error);
        cp_suggest(&suggestion, (*custom)->name);
    }
    for (const cp_op *const *op = cp_ops; *op; op++) {
        if (strcmp((*op)->name, type) == 0)
            return read_builtin(*op, json, pipeline, step, error);
        cp_suggest(&suggestion, (*op)->name);
    }
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "unknown transform; did you mean \"%s\"? `cocoprep transforms` lists them all",
                   suggestion.nearest);
}

static cp_status read_steps(const cJSON *list, const char *key, const cp_pipeline_options *options,
                            cp_pipeline *pipeline, cp_error *error)
{
    for (const cJSON *json = list->child; json; json = json->next) {
        size_t position = pipeline->step_count;
        const char *type = cJSON_GetStringValue(cp_json_get(json, "type"));
        if (!type)
            return cp_fail(error, CP_ERROR_ARGUMENT,
                           "%s[%zu] needs a type, as in {\"type\": \"RandomFlip\", \"prob\": 0.5}", key,
                           position);
        cp_status status = read_step(json, without_scope(type), options, pipeline, error);
        if (status != CP_OK) {
            cp_error_prefix(error, "%s[%zu] (%s)", key, position, type);
            return status;
        }
    }
    return CP_OK;
}

static cp_status refuse_config(const cJSON *config, const char *name, const char *key, cp_error *error)
{
    cp_suggestion suggestion = {.given = key};
    for (const cJSON *member = config && cJSON_IsObject(config) ? config->child : NULL; member;
         member = member->next)
        if (cJSON_IsArray(member) && cp_json_get(member->child, "type"))
            cp_suggest(&suggestion, member->string);
    if (suggestion.nearest)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s: no \"%s\" list; rename \"%s\" if that is it", name, key,
                       suggestion.nearest);
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "%s: no \"%s\" list; a config looks like {\"%s\": [{\"type\": ...}]}", name, key, key);
}

cp_status cp_pipeline_from_tree(const cJSON *config, const char *name, const cp_pipeline_options *options,
                                cp_pipeline **pipeline, cp_error *error)
{
    enum { MAX_STEPS = 256 };
    *pipeline = NULL;
    cp_pipeline_options chosen;
    CP_TRY(cp_copy_options(&chosen, sizeof chosen, options, error));
    const char *key = chosen.key ? chosen.key : "pipeline";
    const cJSON *list = cJSON_IsArray(config) ? config : cp_json_get(config, key);
    if (!list || !cJSON_IsArray(list))
        return refuse_config(config, name, key, error);
    if (cJSON_GetArraySize(list) > MAX_STEPS)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s: a pipeline has at most %d steps", name, MAX_STEPS);

    cp_pipeline *made = cp_alloc(1, sizeof *made);
    if (!made)
        return cp_fail_memory(error, name);
    *made = cp_empty_pipeline;
    made->kernels = cp_image_kernels_for(cp_cpu_features());
    made->steps = cp_alloc((size_t)cJSON_GetArraySize(list), sizeof *made->steps);
    cp_status status =
        made->steps ? read_steps(list, key, &chosen, made, error) : cp_fail_memory(error, "its steps");
    if (status == CP_OK) {
        *pipeline = made;
    } else {
        cp_error_prefix(error, "%s", name);
        cp_pipeline_free(made);
    }
    return status;
}

cp_status cp_pipeline_read(const char *path, const cp_pipeline_options *options, cp_pipeline **pipeline,
                           cp_error *error)
{
    if (!path || !pipeline)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "cp_pipeline_read needs a path and a place for the pipeline");
    *pipeline = NULL;
    cJSON *tree;
    CP_TRY(cp_json_tree_read(path, &tree, error));
    cp_status status = cp_pipeline_from_tree(tree, path, options, pipeline, error);
    cJSON_Delete(tree);
    return status;
}

cp_status cp_pipeline_parse(const char *json, const cp_pipeline_options *options, cp_pipeline **pipeline,
                            cp_error *error)
{
    if (!json || !pipeline)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "cp_pipeline_parse needs a text and a place for the pipeline");
    *pipeline = NULL;
    cJSON *tree;
    CP_TRY(cp_json_tree_parse(json, strlen(json), "the pipeline", &tree, error));
    cp_status status = cp_pipeline_from_tree(tree, "the pipeline", options, pipeline, error);
    cJSON_Delete(tree);
    return status;
}

void cp_pipeline_free(cp_pipeline *pipeline)
{
    if (pipeline)
        free(pipeline->steps);
    free(pipeline);
}
