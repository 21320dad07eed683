#include "loader/data_config.h"

#include <errno.h>
#include <unistd.h>

#include "coco/seg_maps.h"
#include "loader/epoch.h"
#include "transforms/args.h"

static cp_status read_path(const cJSON *json, const char *config_path, cp_path *path, cp_error *error)
{
    if (!json)
        return CP_OK;
    if (cJSON_IsString(json) && *json->valuestring)
        *path = cp_path_join(cp_path_folder(config_path).text, json->valuestring);
    return *path->text ? CP_OK
                       : cp_fail(error, CP_ERROR_ARGUMENT, "%s must be a path, in quotes", json->string);
}

/* Python's ("cell") without its comma is a text too, so a text is often meant as the one class. */
static cp_status read_class_file(const cJSON *json, const char *config_path, cp_path *path, cp_error *error)
{
    CP_TRY(read_path(json, config_path, path, error));
    if (access(path->text, F_OK) == 0 || errno != ENOENT)
        return CP_OK;
    return cp_fail(error, CP_ERROR_ARGUMENT,
                   "classes is a text, which names a file of classes, and there is no %.300s; correct the "
                   "path, or for one class write [\"%.200s\"]",
                   path->text, json->valuestring);
}

static cp_status read_classes(const cJSON *json, const char *config_path, cp_data_config *config,
                              cp_error *error)
{
    if (!json)
        return CP_OK;
    if (cJSON_IsString(json))
        return read_class_file(json, config_path, &config->class_file, error);
    bool names = cJSON_IsArray(json);
    for (const cJSON *item = json->child; item; item = item->next)
        names = names && cJSON_IsString(item);
    config->classes = json;
    return names ? CP_OK
                 : cp_fail(error, CP_ERROR_ARGUMENT,
                           "classes must be a list of names, or the path of a text file");
}

enum { FILTER_EMPTY, GROUP, OVERSAMPLE, REPEAT, SAMPLE_BY, SEG_CLASSES, KEY_COUNT };

static const cp_arg keys[KEY_COUNT] = {
    [FILTER_EMPTY] = {"filter_empty_gt", .kind = CP_ARG_BOOL},
    [GROUP] = {"group_by_aspect_ratio", .kind = CP_ARG_BOOL},
    [OVERSAMPLE] = {"oversample_thr", CP_ARG_NUMBER, .max = 1},
    [REPEAT] = {"repeat", CP_ARG_NUMBER, .min = 1, .max = CP_MOST_REPEATS, .whole = true},
    [SAMPLE_BY] = {"sample_by", CP_ARG_CHOICE, .choices = CP_CHOICES(CP_SAMPLE_BY_NAMES)},
    [SEG_CLASSES] = {"seg_classes", CP_ARG_NUMBER, .min = 1, .max = CP_SEG_IGNORED, .whole = true},
};

/* `outer` is the filter_empty_gt beside the section. */
static cp_status read_filters(const cJSON *section, const cp_value *outer, cp_data_config *config,
                              cp_error *error)
{
    enum { EMPTY, MIN_SIZE };
    const cp_arg args[] = {[EMPTY] = keys[FILTER_EMPTY],
                           [MIN_SIZE] = {"min_size", CP_ARG_NUMBER, .max = CP_MAX_SIDE, .whole = true},
                           {0}};
    cp_value v[CP_COUNT(args)] = {0};
    if (section && !cJSON_IsObject(section))
        return cp_fail(error, CP_ERROR_ARGUMENT, "filter_cfg must be an object, in braces");
    if (cp_args_read(args, section, v, error) != CP_OK) {
        cp_error_prefix(error, "filter_cfg");
        return CP_ERROR_ARGUMENT;
    }
    if (outer->count && v[EMPTY].count && outer->numbers[0] != v[EMPTY].numbers[0])
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "filter_empty_gt contradicts that in filter_cfg; remove one");
    config->filter_empty_gt = outer->numbers[0] > 0 || v[EMPTY].numbers[0] > 0;
    config->min_size = (int)v[MIN_SIZE].numbers[0];
    return CP_OK;
}

/* Arguments are read from a whole object, so this makes one of the single member. */
static cp_status read_key(const cJSON *tree, cp_arg arg, cp_value *value, cp_error *error)
{
    const cJSON *member = cp_json_get(tree, arg.name);
    if (!member)
        return CP_OK;
    cJSON alone = *member, object = {.type = cJSON_Object, .child = &alone};
    alone.next = NULL;
    return cp_args_read((const cp_arg[]){arg, {0}}, &object, value, error);
}

static cp_status read_keys(const cJSON *tree, const char *path, cp_data_config *config, cp_error *error)
{
    cp_value v[KEY_COUNT] = {0};
    for (int i = 0; i < KEY_COUNT; i++)
        CP_TRY(read_key(tree, keys[i], &v[i], error));
    CP_TRY(read_filters(cp_json_get(tree, "filter_cfg"), &v[FILTER_EMPTY], config, error));
    config->group_by_aspect_ratio = v[GROUP].numbers[0] > 0;
    config->oversample_thr = v[OVERSAMPLE].numbers[0];
    config->repeat = (int)v[REPEAT].numbers[0];
    config->sample_by = (cp_sample_by)v[SAMPLE_BY].numbers[0];
    config->seg_classes = (int)v[SEG_CLASSES].numbers[0];
    CP_TRY(read_classes(cp_json_get(tree, "classes"), path, config, error));
    return read_path(cp_json_get(tree, "seg_prefix"), path, &config->seg_maps, error);
}

cp_status cp_data_config_read(const cJSON *tree, const char *path, cp_data_config *config, cp_error *error)
{
    *config = (cp_data_config){0};
    cp_status status = cJSON_IsObject(tree) ? read_keys(tree, path, config, error) : CP_OK;
    if (status != CP_OK)
        cp_error_prefix(error, "%s", path);
    return status;
}

void cp_data_config_apply(const cp_data_config *config, cp_loader_options *options)
{
    options->filter_empty_gt = config->filter_empty_gt;
    options->group_by_aspect_ratio = config->group_by_aspect_ratio;
    options->min_size = config->min_size;
    options->oversample_thr = config->oversample_thr;
    options->repeat = config->repeat;
    options->sample_by = config->sample_by;
}
