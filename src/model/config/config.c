#include "model/config/config.h"

#include <string.h>

#include "coco/class_list.h"
#include "model/config/section.h"
#include "model/families/families.h"

enum {
    MODEL,
    CLASSES,
    PIPELINE,
    VAL_PIPELINE,
    STAGE2,
    OPTIMIZER,
    SCHEDULE,
    TEST,
    CLASS_COUNT,
    MASK_STRIDE,
    MASK_LOSS,
    FIRST_BOX
};

const cp_arg cd_config_keys[] = {
    [MODEL] = {.name = "model",
               CD_ANY_VALUE,
               .help = "This section names the model, and has its [settings](#the-backbone)."},
    [CLASSES] =
        {.name = "classes",
         CD_ANY_VALUE,
         .help =
             "These names, or the file that lists them, are the [classes](configs.md#classes) in the model's "
             "order. The default is every category, by ascending id."},
    [PIPELINE] =
        {.name = "pipeline",
         CD_ANY_VALUE,
         .help =
             "This is the list of [transforms](transforms.md) for training. Without one, [the "
             "recipe](trainer.md#the-recipe) chooses it, and its choices replace the defaults on this page."},
    [VAL_PIPELINE] =
        {.name = "val_pipeline",
         CD_ANY_VALUE,
         .help =
             "This list may only resize, pad and normalise. By default, [prediction](trainer.md#prediction) "
             "has the scale of training."},
    [STAGE2] =
        {.name = "stage2",
         CD_ANY_VALUE,
         .help =
             "This section has a second `pipeline`, for the last `epochs`. Their default is a fifteenth of "
             "the run, and a run that is no longer than them gives it a fifteenth of its steps. If the "
             "config has no other pipeline, the first stage shrinks images to 1,344 pixels and takes crops "
             "of up to 512, with HSV jitter and flips."},
    [OPTIMIZER] = {.name = "optimizer",
                   CD_ANY_VALUE,
                   .help = "This is [the section of the optimiser](#optimizer)."},
    [SCHEDULE] = {.name = "schedule",
                  CD_ANY_VALUE,
                  .help = "This is [the section of the schedule](#schedule)."},
    [TEST] = {.name = "test", CD_ANY_VALUE, .help = "This is [the section of prediction](#test)."},
    [CLASS_COUNT] = {.name = "num_classes",
                     CD_COUNT_UP_TO(1e5),
                     .help = "The run is refused unless the dataset has this many classes."},
    [MASK_STRIDE] =
        {.name = "mask_stride",
         CD_COUNT_UP_TO(8),
         .help = "This is 8 or 4. With 4, a one-stage model makes masks twice as fine, with two more layers "
                 "that MMDetection cannot load. The default is 8, or that of the weights loaded."},
    [MASK_LOSS] =
        {.name = "mask_loss",
         .kind = CP_ARG_CHOICE,
         .fallback = "\"whole\"",
         .choices = CP_CHOICES("whole", "window"),
         .help =
             "With `whole`, which is the default, a one-stage model's [mask loss](trainer.md#the-mask-loss) "
             "covers the whole image. With `window` it covers the surroundings of each object."},
    [FIRST_BOX] = {.name = "initial_box_size",
                   CD_COUNT_UP_TO(CP_MAX_SIDE),
                   .help = "Before training, the coarsest level of a model without anchors predicts boxes of "
                           "this side. The "
                           "losses weigh a positive by its IoU, so objects that are many times larger are "
                           "hardly learnt. The default is 64."},
    {.name = "assigner",
     CD_ANY_VALUE,
     .help =
         "Its `topk` is the number of IoUs from which a model without anchors finds an instance's number of "
         "positives, by default 13. For a one-stage model with anchors it may hold the thresholds of a "
         "`MaxIoUAssigner`."},
    {.name = "train_cfg",
     CD_ANY_VALUE,
     .help = "The `assigner` may lie in this section, as it does in MMDetection."},
    {.name = "mmdet_version",
     CD_ANY_VALUE,
     .help = "With 2 or 3, pipelines are read in [that version's spelling](configs.md#which-version)."},
    {.name = "filter_empty_gt",
     CD_ANY_VALUE,
     .help = "If this is true, images without annotations are left out."},
    {.name = "filter_cfg",
     CD_ANY_VALUE,
     .help = "This section may have `filter_empty_gt`, and a `min_size` for the sides of an image."},
    {.name = "group_by_aspect_ratio",
     CD_ANY_VALUE,
     .help = "If this is true, each batch is [all landscape or all portrait](configs.md#grouping)."},
    {.name = "oversample_thr",
     CD_ANY_VALUE,
     .help = "The images of a [rare class](configs.md#rare-classes) are repeated, if it occurs in less than "
             "this share of them."},
    {.name = "repeat", CD_ANY_VALUE, .help = "An epoch takes each image this many times."},
    {.name = "sample_by",
     CD_ANY_VALUE,
     .help = "With `area` or `objects`, images are [drawn in proportion](configs.md#large-and-small-images) "
             "to those."},
    {.name = "datasets",
     CD_ANY_VALUE,
     .help = "With this list, the config also names [several datasets as "
             "one](datasets.md#several-datasets-as-one)."},
    {.name = "seg_prefix",
     CD_ANY_VALUE,
     .help = "A model with a semantic head reads its [semantic maps](configs.md#semantic-maps) from this "
             "folder."},
    {.name = "seg_classes",
     CD_ANY_VALUE,
     .help = "The values of those maps lie below this number, or are 255."},
    {0},
};

/* The assigner is a name or an object, at the top of the config or in MMDetection's train_cfg. */
static cp_status read_assigner(cd_config *config, cp_error *error)
{
    const cJSON *train = cp_json_get(config->tree, "train_cfg");
    const cJSON *assigner = cp_json_get(train ? train : config->tree, "assigner");
    bool only_name = cJSON_IsString(assigner);
    const char *type = cJSON_GetStringValue(only_name ? assigner : cp_json_get(assigner, "type"));
    config->assigner_type = type || !assigner ? type : CD_SOFT_LABEL_ASSIGNER;
    bool has_top_k = !only_name && (!type || strcmp(type, CD_SOFT_LABEL_ASSIGNER) == 0);
    config->anchor_assigner = only_name || has_top_k ? NULL : assigner;
    const cp_arg train_keys[] = {
        {.name = "assigner", CD_ANY_VALUE}, {.name = "allowed_border", CD_ANY_VALUE},
        {.name = "sampler", CD_ANY_VALUE},  {.name = "pos_weight", CD_ANY_VALUE},
        {.name = "debug", CD_ANY_VALUE},    {0},
    };
    const cp_arg keys[] = {{.name = "topk", CD_COUNT_UP_TO(CD_MAX_TOP_K), .fallback = "13"}, {0}};
    cp_value v[CP_MAX_ARGS];
    CP_TRY(cd_read_section(train, "train_cfg", train_keys, v, error));
    CP_TRY(cd_read_section(has_top_k ? assigner : NULL, "assigner", keys, v, error));
    config->top_k = (int)v[0].numbers[0];
    return CP_OK;
}

/* stage2 is a pipeline, or an object with a pipeline and its number of epochs. */
static cp_status read_stage2(cd_config *config, cp_error *error)
{
    const cJSON *stage2 = cp_json_get(config->tree, "stage2");
    if (!stage2 || cJSON_IsArray(stage2)) {
        config->stage2_pipeline = stage2;
        return CP_OK;
    }
    const cp_arg keys[] = {
        {.name = "epochs", CD_COUNT_UP_TO(1e9)},
        {.name = "pipeline", CD_ANY_VALUE, .required = true},
        {0},
    };
    cp_value v[CP_MAX_ARGS];
    CP_TRY(cd_read_section(stage2, "stage2", keys, v, error));
    config->stage2_epochs = (int)v[0].numbers[0];
    config->stage2_pipeline = cp_json_get(stage2, "pipeline");
    return CP_OK;
}

static cp_status read_top_level(const cJSON *top, cd_config *config, cp_error *error)
{
    cp_value v[CP_MAX(CP_COUNT(cd_config_keys), CP_MAX_ARGS)];
    CP_TRY(cd_read_section(top, "the config", cd_config_keys, v, error));
    config->class_count = (int)v[CLASS_COUNT].numbers[0];
    config->mask_stride = (int)v[MASK_STRIDE].numbers[0];
    config->initial_box_size = (int)v[FIRST_BOX].numbers[0];
    config->mask_loss = (cd_mask_loss)v[MASK_LOSS].numbers[0];
    if (v[MASK_STRIDE].count && config->mask_stride != 4 && config->mask_stride != 8)
        return cp_fail(error, CP_ERROR_ARGUMENT, "mask_stride must be 8, as in the stock model, or 4");
    return CP_OK;
}

/* Its other keys depend on the family, which reads them as it builds. */
static cp_status read_model(cd_config *config, cp_error *error)
{
    const cJSON *model = config->model = cp_json_get(config->tree, "model");
    const cJSON *type = cp_json_get(model, "type");
    const cJSON *pretrained = cp_json_get(model, "pretrained");
    if ((model && !cJSON_IsObject(model)) || (type && !cJSON_IsString(type)))
        return cp_fail(error, CP_ERROR_ARGUMENT, "model must be an object, such as {\"type\": \"%s\"}",
                       cd_default_model()->name);
    if (pretrained && !cJSON_IsBool(pretrained))
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "model: pretrained must be true or false; pass a file of weights with --load-from");
    return CP_OK;
}

static cp_status read_sections(cd_config *config, cp_error *error)
{
    const cJSON *tree = config->tree;
    bool only_pipeline = cJSON_IsArray(tree);
    CP_TRY(read_top_level(only_pipeline ? NULL : tree, config, error));
    config->pipeline = only_pipeline ? tree : cp_json_get(tree, "pipeline");
    config->val_pipeline = cp_json_get(tree, "val_pipeline");
    config->test = cp_json_get(tree, "test");
    CP_TRY(read_model(config, error));
    CP_TRY(read_stage2(config, error));
    const cJSON *lists[] = {config->pipeline, config->val_pipeline, config->stage2_pipeline};
    for (size_t i = 0; i < CP_COUNT(lists); i++)
        if (lists[i] && !cJSON_IsArray(lists[i]))
            return cp_fail(error, CP_ERROR_ARGUMENT, "%s must be a list, in brackets", lists[i]->string);
    CP_TRY(cd_read_optimizer_config(cp_json_get(tree, "optimizer"), &config->optimizer, error));
    CP_TRY(cd_read_schedule_config(cp_json_get(tree, "schedule"), &config->schedule, error));
    return read_assigner(config, error);
}

cp_status cd_read_class_file(const char *path, cJSON **names, cp_error *error)
{
    cp_name_table classes = {0};
    cp_status status = cp_class_list_read(path, &classes, error);
    *names = status == CP_OK ? cJSON_CreateArray() : NULL;
    for (uint32_t label = 0; status == CP_OK && label < classes.count; label++) {
        cJSON *name = cJSON_CreateString(cp_name_text(&classes, label));
        if (!cJSON_AddItemToArray(*names, name)) {
            cJSON_Delete(name);
            status = cp_fail_memory(error, "the classes");
        }
    }
    cp_name_table_free(&classes);
    return status;
}

/* The names in a class file replace its path in the tree, so that the run's record holds them. */
static cp_status read_data(cd_config *config, cp_error *error)
{
    CP_TRY(cp_data_config_read(config->tree, config->name, &config->data, error));
    config->classes = config->data.classes;
    if (!*config->data.class_file.text)
        return CP_OK;
    cJSON *names;
    cp_status status = cd_read_class_file(config->data.class_file.text, &names, error);
    if (status != CP_OK) {
        cJSON_Delete(names);
        return status;
    }
    cJSON_DeleteItemFromObjectCaseSensitive(config->tree, "classes");
    cJSON_AddItemToObjectCS(config->tree, "classes", names);
    config->classes = names;
    return CP_OK;
}

static cp_status read_all(cd_config *config, cp_error *error)
{
    cp_status status = read_sections(config, error);
    if (status != CP_OK)
        cp_error_prefix(error, "%s", config->name);
    return status == CP_OK ? read_data(config, error) : status;
}

cp_status cd_config_read(const char *path, cd_config *config, cp_error *error)
{
    *config = (cd_config){.name = path ? path : "the default config"};
    if (path)
        CP_TRY(cp_json_tree_read(path, &config->tree, error));
    return read_all(config, error);
}

cp_status cd_config_copy(const cJSON *tree, const char *name, cd_config *config, cp_error *error)
{
    *config = (cd_config){.name = name, .tree = cJSON_Duplicate(tree, true)};
    return tree && !config->tree ? cp_fail_memory(error, name) : read_all(config, error);
}

cp_status cd_config_parse(const char *text, const char *name, cd_config *config, cp_error *error)
{
    *config = (cd_config){.name = name};
    CP_TRY(cp_json_tree_parse(text, strlen(text), name, &config->tree, error));
    return read_all(config, error);
}

uint64_t cd_config_hash(const cd_config *config, bool *failed)
{
    cp_buffer text = {0};
    if (config->tree)
        cp_put_tree(&text, config->tree);
    uint64_t hash = cp_hash_text(CP_HASH_START, cp_buffer_string(&text));
    *failed |= text.failed;
    cp_buffer_free(&text);
    return hash;
}
