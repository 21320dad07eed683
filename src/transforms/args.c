#include "transforms/args.h"

#include <stdio.h>
#include <string.h>

#include "base/suggest.h"

void cp_arg_describe(const cp_arg *arg, cp_buffer *out)
{
    static const char *const shapes[] = {
        [CP_ARG_NUMBER] = "a %snumber",
        [CP_ARG_NUMBERS] = "a %snumber or a list,",
        [CP_ARG_PAIR] = "two %snumbers",
        [CP_ARG_LIMIT] = "one or two %snumbers",
        [CP_ARG_PAIRS] = "pairs of %snumbers",
        [CP_ARG_COLOR] = "one or three %snumbers",
        [CP_ARG_AXES] = "two %snumbers, or an x and a y of two,",
    };
    if (arg->kind == CP_ARG_STEPS) {
        cp_buffer_text(out, "a list of transforms");
    } else if (arg->kind == CP_ARG_BOOL || arg->kind == CP_ARG_UNUSED) {
        cp_buffer_text(out, arg->kind == CP_ARG_BOOL ? "true or false" : "anything");
    } else if (arg->kind == CP_ARG_NAMED_NUMBER) {
        cp_buffer_printf(out, "a list of %s or %s, and a whole number", arg->choices[0], arg->choices[1]);
    } else if (arg->choices) {
        for (const char *const *choice = arg->choices; *choice; choice++)
            cp_buffer_printf(out, "%s%s", choice == arg->choices ? "" : choice[1] ? ", " : " or ", *choice);
        cp_buffer_text(out, arg->kind == CP_ARG_CHOICES ? ", or a list of them" : "");
    } else {
        cp_buffer_printf(out, shapes[arg->kind], arg->whole ? "whole " : "");
        cp_buffer_printf(out, " from %.10g", arg->min);
        cp_buffer_printf(out, arg->max < 1e9 ? " to %.10g" : " up", arg->max);
    }
}

static bool add_one(const cp_arg *arg, const cJSON *json, cp_value *value)
{
    double number = -1;
    if (arg->choices) {
        for (int i = 0; arg->choices[i]; i++)
            if (cJSON_IsString(json) ? strcmp(arg->choices[i], json->valuestring) == 0
                                     : arg->numbered && cJSON_GetNumberValue(json) == i)
                number = i;
        if (number < 0)
            return false;
    } else if (arg->kind == CP_ARG_BOOL) {
        if (!cJSON_IsBool(json))
            return false;
        number = cJSON_IsTrue(json) != 0;
    } else {
        number = json->valuedouble;
        if (!cJSON_IsNumber(json) || !(number >= arg->min && number <= arg->max) ||
            (arg->whole && number != floor(number)))
            return false;
    }
    if (value->count == CP_MAX_NUMBERS)
        return false;
    value->numbers[value->count++] = number;
    return true;
}

/* A list of `length`, or one value that is repeated. A length of 0 takes any list, or one value. */
static bool add_several(const cp_arg *arg, const cJSON *json, int length, cp_value *value)
{
    bool is_list = cJSON_IsArray(json);
    int count = is_list ? cJSON_GetArraySize(json) : CP_MAX(length, 1);
    if (!count || (length && count != length))
        return false;
    for (const cJSON *item = is_list ? json->child : json; count--; item = is_list ? item->next : item)
        if (!add_one(arg, item, value))
            return false;
    return true;
}

static bool add_axis(const cp_arg *arg, const cJSON *pair, cp_value *value)
{
    if (pair)
        return add_several(arg, pair, 2, value);
    value->numbers[value->count++] = NAN;
    value->numbers[value->count++] = NAN;
    return true;
}

static bool add_axes(const cp_arg *arg, const cJSON *json, cp_value *value)
{
    bool is_object = cJSON_IsObject(json);
    const cJSON *x = is_object ? cp_json_get(json, "x") : json,
                *y = is_object ? cp_json_get(json, "y") : json;
    if (is_object && (!json->child || cJSON_GetArraySize(json) != (x != NULL) + (y != NULL)))
        return false;
    return add_axis(arg, x, value) && add_axis(arg, y, value);
}

static bool add_named_number(const cp_arg *arg, const cJSON *json, cp_value *value)
{
    cp_arg number = *arg;
    number.choices = NULL;
    return cJSON_IsArray(json) && cJSON_GetArraySize(json) == 2 && add_one(arg, json->child, value) &&
           add_one(&number, json->child->next, value);
}

static bool read_value(const cp_arg *arg, const cJSON *json, cp_value *value)
{
    switch (arg->kind) {
    case CP_ARG_NUMBERS:
    case CP_ARG_CHOICES:
        return add_several(arg, json, 0, value);
    case CP_ARG_COLOR:
        return add_several(arg, json, 3, value);
    case CP_ARG_PAIRS:
        if (!cJSON_IsArray(json) || !cJSON_IsArray(json->child))
            return add_several(arg, json, 2, value);
        for (const cJSON *pair = json->child; pair; pair = pair->next)
            if (!add_several(arg, pair, 2, value))
                return false;
        return true;
    case CP_ARG_AXES:
        return add_axes(arg, json, value);
    case CP_ARG_NAMED_NUMBER:
        return add_named_number(arg, json, value);
    case CP_ARG_PAIR:
        return add_several(arg, json, 2, value);
    case CP_ARG_LIMIT:
        if (!add_several(arg, json, 2, value))
            return false;
        if (!cJSON_IsArray(json))
            value->numbers[0] = -value->numbers[0];
        return true;
    case CP_ARG_STEPS:
        return cJSON_IsArray(json) || cJSON_IsObject(json);
    case CP_ARG_UNUSED:
        return true;
    default:
        return add_one(arg, json, value);
    }
}

static cp_status read_given(const cp_arg *arg, const cJSON *json, cp_value *value, cp_error *error)
{
    if (read_value(arg, json, value))
        return CP_OK;
    cp_buffer given = {0}, wanted = {0};
    cp_put_tree(&given, json);
    cp_arg_describe(arg, &wanted);
    cp_error_set(error, CP_ERROR_ARGUMENT, "%s is %.100s, and must be %s", arg->name,
                 cp_buffer_string(&given), cp_buffer_string(&wanted));
    cp_buffer_free(&given);
    cp_buffer_free(&wanted);
    return CP_ERROR_ARGUMENT;
}

static cp_status read_arg(const cp_arg *arg, const cJSON *json, cp_value *value, cp_error *error)
{
    if (arg->kind == CP_ARG_COLOR && cJSON_IsObject(json))
        json = cp_json_get(json, "img");
    if (json)
        return read_given(arg, json, value, error);
    if (arg->required)
        return cp_fail(error, CP_ERROR_ARGUMENT, "it needs %s", arg->name);
    if (!arg->fallback)
        return CP_OK;
    value->is_fallback = true;
    cJSON *fallback;
    CP_TRY(cp_json_tree_parse(arg->fallback, strlen(arg->fallback), arg->name, &fallback, error));
    cp_status status = read_given(arg, fallback, value, error);
    cJSON_Delete(fallback);
    return status;
}

static cp_status refuse_with_list(const cp_arg *args, const char *name, cp_error *error)
{
    cp_buffer known = {0};
    for (const cp_arg *arg = args; arg->name; arg++)
        cp_buffer_printf(&known, "%s%s", arg == args ? "" : ", ", arg->name);
    cp_error_set(error, CP_ERROR_ARGUMENT, "unknown argument \"%.100s\"; remove it, or use one of: %s", name,
                 cp_buffer_string(&known));
    cp_buffer_free(&known);
    return CP_ERROR_ARGUMENT;
}

static cp_status check_name(const cp_arg *args, const char *name, cp_error *error)
{
    cp_suggestion suggestion = {.given = name};
    for (const cp_arg *arg = args; arg->name; arg++) {
        size_t length = strcspn(arg->name, ".");
        if (strncmp(arg->name, name, length) == 0 && !name[length])
            return CP_OK;
        cp_suggest(&suggestion, arg->name);
    }
    if (!suggestion.nearest)
        return cp_fail(error, CP_ERROR_ARGUMENT, "it takes no arguments, so remove \"%s\"", name);
    if (!suggestion.plausible)
        return refuse_with_list(args, name, error);
    return cp_fail(error, CP_ERROR_ARGUMENT, "unknown argument \"%s\"; did you mean \"%s\"?", name,
                   suggestion.nearest);
}

static const cJSON *find_member(const cJSON *object, const char *name)
{
    char outer[32];
    const char *dot = strchr(name, '.');
    if (!dot)
        return cp_json_get(object, name);
    snprintf(outer, sizeof outer, "%.*s", (int)(dot - name), name);
    return cp_json_get(cp_json_get(object, outer), dot + 1);
}

cp_status cp_args_read(const cp_arg *args, const cJSON *object, cp_value *values, cp_error *error)
{
    for (const cJSON *member = object ? object->child : NULL; member; member = member->next) {
        if (cJSON_GetObjectItemCaseSensitive(object, member->string) != member)
            return cp_fail(error, CP_ERROR_ARGUMENT, "\"%s\" is given twice; remove one", member->string);
        if (strcmp(member->string, "type") != 0 && strcmp(member->string, "_scope_") != 0)
            CP_TRY(check_name(args, member->string, error));
    }
    for (size_t i = 0; args[i].name; i++)
        CP_TRY(read_arg(&args[i], find_member(object, args[i].name), &values[i], error));
    return CP_OK;
}
