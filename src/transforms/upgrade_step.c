#include "transforms/upgrade_step.h"

#include <string.h>

#include "transforms/args.h"

enum { MOST_ARGS = 2 * CP_MAX_ARGS };

/* "a.b" goes with "a". */
static bool is_listed(const char *const *names, const char *name)
{
    size_t length = strcspn(name, ".");
    for (; names && *names; names++)
        if (strlen(*names) == length && strncmp(*names, name, length) == 0)
            return true;
    return false;
}

static bool is_declared(const cp_arg *args, const char *name)
{
    for (; args && args->name; args++)
        if (strcmp(args->name, name) == 0)
            return true;
    return false;
}

bool cp_step_has_mark(const cJSON *step, int version)
{
    const char *written = cJSON_GetStringValue(cp_json_get(step, "type"));
    bool scoped = (written && written != cp_step_type(step)) || cp_json_get(step, "_scope_");
    if (version == 3 && scoped) /* 2.x's registries have no scopes */
        return true;
    const cp_spelling *spelling = cp_spelling_of(step);
    if (!spelling || spelling->alias_of)
        return false;
    if (spelling->only_in)
        return spelling->only_in == version;
    for (const cJSON *member = step->child; member; member = member->next)
        if (version == 2 ? is_declared(spelling->old_args, member->string)
                         : is_listed(spelling->new_names, member->string))
            return true;
    return false;
}

static const cp_arg *args_in_3x(const cp_spelling *spelling)
{
    for (const cp_op *const *op = cp_ops; *op; op++)
        if (strcmp((*op)->name, spelling->alias_of ? spelling->alias_of : spelling->type) == 0)
            return (*op)->args;
    return NULL;
}

/* Before any edit, so that a message quotes what the user wrote. */
static cp_status check_old_args(const cJSON *step, cp_error *error)
{
    const cp_spelling *spelling = cp_spelling_of(step);
    cp_arg args[MOST_ARGS + 1] = {0};
    cp_value values[MOST_ARGS] = {0};
    size_t count = 0;
    for (const cp_arg *arg = spelling->old_args; arg && arg->name; arg++)
        args[count++] = *arg;
    for (const cp_arg *arg = args_in_3x(spelling); arg && arg->name; arg++)
        if (!is_listed(spelling->new_names, arg->name))
            args[count++] = *arg;
    return cp_args_read(args, step, values, error);
}

/* These vanish in the rewrite, so nothing later would check them. */
static cp_status check_view_steps(const cJSON *views, cp_error *error)
{
    const cJSON *list = cp_json_get(views, "transforms");
    size_t position = 0;
    for (const cJSON *step = list ? list->child : NULL; step; step = step->next, position++) {
        cp_status status = cp_step_takes_view(step) ? check_old_args(step, error) : CP_OK;
        if (status != CP_OK) {
            cp_error_prefix(error, "transforms[%zu] (%s)", position, cp_step_type(step));
            return status;
        }
    }
    return CP_OK;
}

static cp_status respell(cJSON *step, const cp_spelling *spelling, cp_error *error)
{
    CP_TRY(check_old_args(step, error));
    if (cp_step_has_type(step, "MultiScaleFlipAug"))
        CP_TRY(check_view_steps(step, error));
    cp_step_edit edit = {.step = step};
    const char *fault = spelling->rewrite ? spelling->rewrite(&edit) : NULL;
    if (fault)
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s", fault);
    if (edit.out_of_memory)
        return cp_fail_memory(error, "its steps");
    /* Removes 2.x's arguments, but for those that the new type shares, as RandomResize does ratio_range. */
    const cp_spelling *result = cp_spelling_of(step);
    for (const cp_arg *arg = spelling->old_args; arg && arg->name; arg++)
        if (result == spelling || !is_declared(args_in_3x(result), arg->name))
            cJSON_DeleteItemFromObjectCaseSensitive(step, arg->name);
    return CP_OK;
}

static void swap_pair(cJSON *pair)
{
    double first = pair->child->valuedouble;
    cJSON_SetNumberHelper(pair->child, pair->child->next->valuedouble);
    cJSON_SetNumberHelper(pair->child->next, first);
}

cp_status cp_upgrade_step(cJSON *step, int version, cp_error *error)
{
    const cp_spelling *spelling = cp_spelling_of(step);
    if (!spelling)
        return CP_OK;
    if (spelling->alias_of || cp_step_has_mark(step, 2) || (version == 2 && !cp_step_has_mark(step, 3)))
        CP_TRY(respell(step, spelling, error));
    if (version == 2 && cp_step_ambiguous_size(step))
        swap_pair(cJSON_GetObjectItemCaseSensitive(step, spelling->height_first));
    return CP_OK;
}
