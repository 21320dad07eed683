#include "model/config/config.h"

#include <string.h>

#include "coco/class_list.h"
#include "model/config/section.h"
#include "model/families/families.h"

static cp_status read_optimizer(const cJSON *section, cd_optimizer_config *optimizer, cp_error *error)
{
    enum { TYPE, RATE, BASE_BATCH, DECAY, MOMENTUM, BETAS, MAX_NORM };
    const cp_arg keys[] = {
        [TYPE] = {.name = "type",
                  .kind = CP_ARG_CHOICE,
                  .fallback = "\"AdamW\"",
                  .choices = CP_CHOICES("AdamW", "SGD")},
        [RATE] = {.name = "lr", .kind = CP_ARG_NUMBER, .max = 1e30},
        [BASE_BATCH] = {.name = "base_batch_size", CD_COUNT_UP_TO(1e6)},
        [DECAY] = {.name = "weight_decay", .kind = CP_ARG_NUMBER, .max = 10},
        [MOMENTUM] = {.name = "momentum", .kind = CP_ARG_NUMBER, .fallback = "0.9", .max = 0.9999},
        [BETAS] = {.name = "betas", .kind = CP_ARG_PAIR, .fallback = "[0.9, 0.999]", .max = 0.99999},
        [MAX_NORM] = {.name = "max_norm", .kind = CP_ARG_NUMBER, .fallback = "35", .max = 1e9},
        {0},
    };
    cp_value v[CP_MAX_ARGS];
    CP_TRY(cd_read_section(section, "optimizer", keys, v, error));
    bool sgd = v[TYPE].numbers[0] == 1;
    *optimizer = (cd_optimizer_config){
        .sgd = sgd,
        .rate = cd_number_or(&v[RATE], sgd ? 0.01 : 0.002),
        .decay = cd_number_or(&v[DECAY], sgd ? 1e-4 : 0.05),
        .beta1 = v[sgd ? MOMENTUM : BETAS].numbers[0],
        .beta2 = v[BETAS].numbers[1],
        .max_norm = v[MAX_NORM].numbers[0],
        .base_batch_size = (int)cd_number_or(&v[BASE_BATCH], v[RATE].count ? 0 : 4),
        .rate_is_default = !v[RATE].count,
    };
    return CP_OK;
}

/* MMDetection's 1x and 2x: 12 or 24 epochs, with drops after 8 and 11 or twice those. */
static void apply_preset(int times, cd_schedule_config *schedule)
{
    if (!cd_length_is_given(schedule->length))
        schedule->length.epochs = 12 * times;
    if (schedule->drop_count)
        return;
    schedule->drops[0] = 8.0 / 12;
    schedule->drops[1] = 11.0 / 12;
    schedule->drop_count = 2;
}

static cp_status read_schedule(const cJSON *section, cd_schedule_config *schedule, cp_error *error)
{
    enum {
        EPOCHS,
        STEPS,
        BATCH,
        WARM_UP,
        COSINE,
        FINAL,
        EMA,
        MOMENTUM,
        VAL,
        KEPT,
        FREEZE,
        MINUTES,
        CALIBRATE,
        PRESET,
        WARM_UP_STEPS,
        WARM_UP_RATIO,
        DROPS,
        DROP_FACTOR
    };
    const cp_arg keys[] = {
        [EPOCHS] = {.name = "epochs", CD_COUNT_UP_TO(1e9)},
        [STEPS] = {.name = "steps", CD_COUNT_UP_TO(1e15)},
        [BATCH] = {.name = "batch_size", CD_COUNT_UP_TO(65536)},
        [WARM_UP] = {.name = "warmup", CD_FRACTION, .fallback = "0.1"},
        [COSINE] = {.name = "cosine_from", CD_FRACTION, .fallback = "0.5"},
        [FINAL] = {.name = "final_lr_ratio", CD_FRACTION, .fallback = "0.05"},
        [EMA] = {.name = "ema", .kind = CP_ARG_BOOL, .fallback = "true"},
        [MOMENTUM] = {.name = "ema_momentum", CD_FRACTION, .min = 1e-9},
        [VAL] = {.name = "val_interval", CD_COUNT_UP_TO(1e9)},
        [KEPT] =
            {.name = "keep_checkpoints", .kind = CP_ARG_NUMBER, .fallback = "2", .max = 1e6, .whole = true},
        [FREEZE] = {.name = "freeze_norms_from", CD_FRACTION, .fallback = "1"},
        [MINUTES] = {.name = "minutes", .kind = CP_ARG_NUMBER, .min = 0.001, .max = 1e7},
        [CALIBRATE] = {.name = "calibrate", .kind = CP_ARG_BOOL, .fallback = "true"},
        [PRESET] = {.name = "preset", .kind = CP_ARG_CHOICE, .choices = CP_CHOICES("1x", "2x")},
        [WARM_UP_STEPS] = {.name = "warmup_steps", CD_COUNT_UP_TO(1e15)},
        [WARM_UP_RATIO] = {.name = "warmup_ratio", CD_FRACTION, .fallback = "0.001"},
        [DROPS] = {.name = "milestones", .kind = CP_ARG_NUMBERS, .max = 1},
        [DROP_FACTOR] = {.name = "gamma", CD_FRACTION, .fallback = "0.1"},
        {0},
    };
    cp_value v[CP_MAX_ARGS];
    CP_TRY(cd_read_section(section, "schedule", keys, v, error));
    if (v[DROPS].count > CD_MOST_RATE_DROPS)
        return cp_fail(error, CP_ERROR_ARGUMENT, "schedule: it may have %d milestones at most",
                       CD_MOST_RATE_DROPS);
    bool warms_up_as_preset = v[PRESET].count && v[WARM_UP].is_fallback;
    *schedule = (cd_schedule_config){
        .length = {.steps = (int64_t)v[STEPS].numbers[0],
                   .epochs = (int)v[EPOCHS].numbers[0],
                   .minutes = v[MINUTES].numbers[0]},
        .batch_size = (int)v[BATCH].numbers[0],
        .val_interval = (int)v[VAL].numbers[0],
        .kept_checkpoints = (int)v[KEPT].numbers[0],
        .warm_up = v[WARM_UP].numbers[0],
        .cosine_from = v[COSINE].numbers[0],
        .freeze_from = v[FREEZE].numbers[0],
        .final_ratio = v[FINAL].numbers[0],
        .ema = v[EMA].numbers[0] > 0,
        .calibrates = v[CALIBRATE].numbers[0] > 0,
        .ema_momentum = v[MOMENTUM].numbers[0],
        .warm_up_steps = (int64_t)cd_number_or(&v[WARM_UP_STEPS], warms_up_as_preset ? 500 : 0),
        .warm_up_ratio = v[WARM_UP_RATIO].numbers[0],
        .drop_count = v[DROPS].count,
        .drop_factor = v[DROP_FACTOR].numbers[0],
    };
    memcpy(schedule->drops, v[DROPS].numbers, sizeof schedule->drops);
    if (v[PRESET].count)
        apply_preset(1 + (int)v[PRESET].numbers[0], schedule);
    return CP_OK;
}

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
    enum { CLASS_COUNT, MASK_STRIDE, MASK_LOSS, FIRST_BOX };
    const cp_arg keys[] = {
        [CLASS_COUNT] = {.name = "num_classes", CD_COUNT_UP_TO(1e5)},
        [MASK_STRIDE] = {.name = "mask_stride", CD_COUNT_UP_TO(8)},
        [MASK_LOSS] = {.name = "mask_loss",
                       .kind = CP_ARG_CHOICE,
                       .fallback = "\"whole\"",
                       .choices = CP_CHOICES("whole", "window")},
        [FIRST_BOX] = {.name = "initial_box_size", CD_COUNT_UP_TO(CP_MAX_SIDE)},
        {.name = "model", CD_ANY_VALUE},
        {.name = "classes", CD_ANY_VALUE},
        {.name = "pipeline", CD_ANY_VALUE},
        {.name = "val_pipeline", CD_ANY_VALUE},
        {.name = "stage2", CD_ANY_VALUE},
        {.name = "optimizer", CD_ANY_VALUE},
        {.name = "schedule", CD_ANY_VALUE},
        {.name = "test", CD_ANY_VALUE},
        {.name = "assigner", CD_ANY_VALUE},
        {.name = "train_cfg", CD_ANY_VALUE},
        {.name = "mmdet_version", CD_ANY_VALUE},
        {.name = "filter_empty_gt", CD_ANY_VALUE},
        {.name = "filter_cfg", CD_ANY_VALUE},
        {.name = "group_by_aspect_ratio", CD_ANY_VALUE},
        {.name = "oversample_thr", CD_ANY_VALUE},
        {.name = "repeat", CD_ANY_VALUE},
        {.name = "sample_by", CD_ANY_VALUE},
        {.name = "datasets", CD_ANY_VALUE},
        {.name = "seg_prefix", CD_ANY_VALUE},
        {.name = "seg_classes", CD_ANY_VALUE},
        {0},
    };
    cp_value v[CP_MAX(CP_COUNT(keys), CP_MAX_ARGS)];
    CP_TRY(cd_read_section(top, "the config", keys, v, error));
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
    CP_TRY(read_optimizer(cp_json_get(tree, "optimizer"), &config->optimizer, error));
    CP_TRY(read_schedule(cp_json_get(tree, "schedule"), &config->schedule, error));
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
