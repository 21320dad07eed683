#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/suggest.h"
#include "image/kernels.h"
#include "transforms/args.h"
#include "transforms/pipeline.h"
#include "transforms/unknown.h"
#include "transforms/upgrade.h"
#include "transforms/upgrade_spellings.h"

enum { MOST_CUSTOM_ARGS = 12 };

typedef struct {
    const cp_pipeline_options *options;
    cp_pipeline *pipeline;
    bool in_albu, optional; /* of the steps that hold the next */
    bool exclusive;         /* only one step of the next list runs */
} reader;

static cp_status read_custom(const cp_transform *given, const cJSON *json, cp_step *step, cp_error *error)
{
    step->op = &cp_op_custom;
    CP_TRY(cp_copy_options(&step->custom, sizeof step->custom, given, error));
    if (!given->apply || step->custom.max_padding < 0)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "its cp_transform needs an apply function, and no negative max_padding");
    cp_arg args[CP_MAX_ARGS + 1] = {0};
    for (size_t i = 0; given->args && given->args[i].name; i++) {
        if (i == MOST_CUSTOM_ARGS)
            return cp_fail(error, CP_ERROR_ARGUMENT, "a transform declares at most %d arguments",
                           MOST_CUSTOM_ARGS);
        args[i] = (cp_arg){given->args[i].name, CP_ARG_NUMBER, .min = given->args[i].min,
                           .max = given->args[i].max};
        step->values[i].numbers[0] = given->args[i].default_value;
    }
    return cp_args_read(args, json, step->values, error);
}

static cp_status read_steps(reader r, const cJSON *list, const char *key, cp_error *error);

static cp_status read_builtin(reader r, const cp_op *op, const cJSON *json, cp_step *step, cp_error *error)
{
    step->op = op;
    CP_TRY(cp_args_read(op->args, json, step->values, error));
    const char *fault = op->prepare ? op->prepare(step, r.pipeline) : NULL;
    r.in_albu |= strcmp(op->name, "Albu") == 0;
    r.optional |= step->chance < 1 || op->nesting != CP_NESTS_ALL;
    r.exclusive = op->nesting != CP_NESTS_ALL && step->picks == 1;
    for (const cp_arg *arg = op->args; !fault && arg->name; arg++)
        if (arg->kind == CP_ARG_STEPS)
            CP_TRY(read_steps(r, cp_json_get(json, arg->name), arg->name, error));
    step->descendants = r.pipeline->step_count - (size_t)(step - r.pipeline->steps) - 1;
    if (!fault && op->prepare_nested)
        fault = op->prepare_nested(step);
    return fault ? cp_fail(error, CP_ERROR_ARGUMENT, "%s", fault) : CP_OK;
}

/* Within Albu, Albumentations' own transform of a name comes before MMDetection's. */
static const cp_op *find_op(const char *type, bool in_albu, cp_suggestion *suggestion)
{
    const char scope[] = "Albu.";
    const cp_op *found = NULL;
    for (const cp_op *const *op = cp_ops; *op; op++) {
        bool is_albus = strncmp((*op)->name, scope, strlen(scope)) == 0;
        if (in_albu && is_albus && strcmp((*op)->name + strlen(scope), type) == 0)
            return *op;
        if (strcmp((*op)->name, type) == 0)
            found = *op;
        if (!is_albus)
            cp_suggest(suggestion, (*op)->name);
    }
    return found;
}

static cp_status add_step(reader r, cp_step **step, cp_error *error)
{
    if (r.pipeline->step_count == CP_MOST_STEPS)
        return cp_fail(error, CP_ERROR_ARGUMENT, "a pipeline has at most %d steps", CP_MOST_STEPS);
    *step = &r.pipeline->steps[r.pipeline->step_count++];
    (*step)->chance = (*step)->weight = 1;
    (*step)->picks = 1;
    (*step)->optional = r.optional;
    return CP_OK;
}

static cp_status read_step(reader r, const cJSON *json, const char *type, cp_error *error)
{
    cp_step *step;
    CP_TRY(add_step(r, &step, error));
    cp_suggestion suggestion = {.given = type};
    for (const cp_transform *const *custom = r.options->transforms; custom && *custom; custom++) {
        if (!(*custom)->name)
            return cp_fail(error, CP_ERROR_ARGUMENT, "a cp_transform in the options has no name");
        if (strcmp((*custom)->name, type) == 0)
            return read_custom(*custom, json, step, error);
        cp_suggest(&suggestion, (*custom)->name);
    }
    bool is_mmdets = cp_json_get(json, "to_rgb"); /* which Albumentations' Normalize lacks */
    const cp_op *op = find_op(type, r.in_albu && !is_mmdets, &suggestion);
    return op ? read_builtin(r, op, json, step, error) : cp_refuse_transform(&suggestion, error);
}

/* A list within a list is one step that runs them all, as a branch of RandomChoice is. */
static cp_status read_item(reader r, const cJSON *json, const char *key, size_t position, cp_error *error)
{
    char place[200];
    snprintf(place, sizeof place, "%.150s[%zu]", key, position);
    if (cJSON_IsArray(json)) {
        cp_step *step;
        CP_TRY(add_step(r, &step, error));
        step->op = &cp_op_compose;
        CP_TRY(read_steps(r, json, place, error));
        step->descendants = r.pipeline->step_count - (size_t)(step - r.pipeline->steps) - 1;
        return CP_OK;
    }
    const char *type = cJSON_GetStringValue(cp_json_get(json, "type"));
    if (!type)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s needs a type, as in {\"type\": \"RandomFlip\", \"prob\": 0.5}", place);
    cp_status status = read_step(r, json, cp_step_type(json), error);
    if (status != CP_OK)
        cp_error_prefix(error, "%s (%s)", place, type);
    return status;
}

/* A single transform is accepted in place of a list. */
static cp_status read_steps(reader r, const cJSON *list, const char *key, cp_error *error)
{
    bool exclusive = r.exclusive;
    r.exclusive = false;
    if (cJSON_IsObject(list))
        return read_item(r, list, key, 0, error);
    cp_pipeline *pipeline = r.pipeline;
    const int turns = pipeline->turns, pictures = pipeline->pictures;
    int most_turns = turns, most_pictures = pictures;
    size_t position = 0;
    for (const cJSON *json = list ? list->child : NULL; json; json = json->next) {
        if (exclusive) { /* the branches of a choice do not add up */
            pipeline->turns = turns;
            pipeline->pictures = pictures;
        }
        CP_TRY(read_item(r, json, key, position++, error));
        most_turns = CP_MAX(most_turns, pipeline->turns);
        most_pictures = CP_MAX(most_pictures, pipeline->pictures);
    }
    pipeline->turns = most_turns;
    pipeline->pictures = most_pictures;
    return CP_OK;
}

/* An upper bound on the number of steps. */
static size_t count_containers(const cJSON *json)
{
    size_t count = cJSON_IsArray(json) || cJSON_IsObject(json);
    for (const cJSON *child = json->child; child; child = child->next)
        count += count_containers(child);
    return count;
}

static cp_status read_list(const cJSON *config, const cJSON *list, const char *key, reader r, cp_error *error)
{
    cp_pipeline *pipeline = r.pipeline;
    CP_TRY(cp_upgrade_pipeline(config, list, key, r.options->transforms, &pipeline->list, &pipeline->note,
                               error));
    size_t most = count_containers(pipeline->list);
    if (!(pipeline->steps = cp_alloc(CP_MIN(most, CP_MOST_STEPS), sizeof *pipeline->steps)))
        return cp_fail_memory(error, "its steps");
    return read_steps(r, pipeline->list, key, error);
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
    *pipeline = NULL;
    cp_pipeline_options chosen;
    CP_TRY(cp_copy_options(&chosen, sizeof chosen, options, error));
    const char *key = chosen.key ? chosen.key : "pipeline";
    const cJSON *list = cJSON_IsArray(config) ? config : cp_json_get(config, key);
    if (!list || !cJSON_IsArray(list))
        return refuse_config(config, name, key, error);

    cp_pipeline *made = cp_alloc(1, sizeof *made);
    if (!made)
        return cp_fail_memory(error, name);
    *made = cp_empty_pipeline;
    made->kernels = cp_image_kernels_for(cp_cpu_features());
    cp_status status = read_list(config, list, key, (reader){.options = &chosen, .pipeline = made}, error);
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
    if (!pipeline)
        return;
    free(pipeline->steps);
    cJSON_Delete(pipeline->list);
    free(pipeline);
}
