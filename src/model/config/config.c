#include "model/config/config.h"

#include "coco/class_list.h"
#include "transforms/args.h"

#define ANY .kind = CP_ARG_UNUSED
#define COUNT(most) CP_ARG_NUMBER, .min = 1, .max = (most), .whole = true
#define SHARE .max = 1

/* `values` has room for CP_MAX_ARGS. */
static cp_status read_section(const cJSON *section, const char *name, const cp_arg *args, cp_value *values,
                              cp_error *error)
{
    memset(values, 0, CP_MAX_ARGS * sizeof *values);
    if (section && !cJSON_IsObject(section))
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s must be an object, in braces", name);
    cp_status status = cp_args_read(args, section, values, error);
    if (status != CP_OK)
        cp_error_prefix(error, "%s", name);
    return status;
}

static double number_or(const cp_value *value, double fallback)
{
    return value->count ? value->numbers[0] : fallback;
}

static cp_status read_optimizer(cd_config *config, cp_error *error)
{
    enum { TYPE, RATE, RATE_BATCH, DECAY, MOMENTUM, BETAS, MAX_NORM };
    const cp_arg args[] = {
        [TYPE] = {"type", CP_ARG_CHOICE, "\"AdamW\"", .choices = CP_CHOICES("AdamW", "SGD")},
        [RATE] = {"lr", CP_ARG_NUMBER, .max = 1e30},
        [RATE_BATCH] = {"base_batch_size", COUNT(1e6)},
        [DECAY] = {"weight_decay", CP_ARG_NUMBER, .max = 10},
        [MOMENTUM] = {"momentum", CP_ARG_NUMBER, "0.9", .max = 0.9999},
        [BETAS] = {"betas", CP_ARG_PAIR, "[0.9, 0.999]", .max = 0.99999},
        [MAX_NORM] = {"max_norm", CP_ARG_NUMBER, "35", .max = 1e9},
        {0},
    };
    cp_value v[CP_MAX_ARGS];
    CP_TRY(read_section(cp_json_get(config->tree, "optimizer"), "optimizer", args, v, error));
    config->sgd = v[TYPE].numbers[0] == 1;
    config->rate = number_or(&v[RATE], config->sgd ? 0.01 : 0.002);
    config->rate_batch = (int)number_or(&v[RATE_BATCH], v[RATE].count ? 0 : 4);
    config->decay = number_or(&v[DECAY], config->sgd ? 1e-4 : 0.05);
    config->beta1 = v[config->sgd ? MOMENTUM : BETAS].numbers[0];
    config->beta2 = v[BETAS].numbers[1];
    config->max_norm = v[MAX_NORM].numbers[0];
    return CP_OK;
}

static cp_status read_schedule(cd_config *config, cp_error *error)
{
    enum {
        EPOCHS,
        STEPS,
        BATCH,
        WARM_UP,
        COSINE_FROM,
        FINAL,
        EMA,
        MOMENTUM,
        VAL_INTERVAL,
        KEPT,
        FREEZE_FROM,
        MINUTES,
        CALIBRATES
    };
    const cp_arg args[] = {
        [EPOCHS] = {"epochs", COUNT(1e9)},
        [STEPS] = {"steps", COUNT(1e15)},
        [BATCH] = {"batch_size", COUNT(65536)},
        [WARM_UP] = {"warmup", CP_ARG_NUMBER, "0.1", SHARE},
        [COSINE_FROM] = {"cosine_from", CP_ARG_NUMBER, "0.5", SHARE},
        [FINAL] = {"final_lr_ratio", CP_ARG_NUMBER, "0.05", SHARE},
        [EMA] = {"ema", CP_ARG_BOOL, .fallback = "true"},
        [MOMENTUM] = {"ema_momentum", CP_ARG_NUMBER, .min = 1e-9, SHARE},
        [VAL_INTERVAL] = {"val_interval", COUNT(1e9)},
        [KEPT] = {"keep_checkpoints", CP_ARG_NUMBER, "2", .max = 1e6, .whole = true},
        [FREEZE_FROM] = {"freeze_norms_from", CP_ARG_NUMBER, "1", SHARE},
        [MINUTES] = {"minutes", CP_ARG_NUMBER, .min = 0.001, .max = 1e7},
        [CALIBRATES] = {"calibrate", CP_ARG_BOOL, .fallback = "true"},
        {0},
    };
    cp_value v[CP_MAX_ARGS];
    CP_TRY(read_section(cp_json_get(config->tree, "schedule"), "schedule", args, v, error));
    config->epochs = (int)v[EPOCHS].numbers[0];
    config->steps = (int64_t)v[STEPS].numbers[0];
    config->batch_size = (int)v[BATCH].numbers[0];
    config->warm_up = v[WARM_UP].numbers[0];
    config->cosine_from = v[COSINE_FROM].numbers[0];
    config->final_ratio = v[FINAL].numbers[0];
    config->ema = v[EMA].numbers[0] > 0;
    config->ema_momentum = v[MOMENTUM].numbers[0];
    config->val_interval = (int)v[VAL_INTERVAL].numbers[0];
    config->freeze_from = v[FREEZE_FROM].numbers[0];
    config->calibrates = v[CALIBRATES].numbers[0] > 0;
    config->minutes = v[MINUTES].numbers[0];
    config->kept_checkpoints = (int)v[KEPT].numbers[0];
    return CP_OK;
}

/* It may stand alone, or where MMDetection has it. */
static cp_status read_assigner(cd_config *config, cp_error *error)
{
    cp_value v[CP_MAX_ARGS];
    const cJSON *train = cp_json_get(config->tree, "train_cfg"),
                *assigner = cp_json_get(train ? train : config->tree, "assigner");
    const char *type =
        cJSON_GetStringValue(cJSON_IsString(assigner) ? assigner : cp_json_get(assigner, "type"));
    if (type && strcmp(type, "DynamicSoftLabelAssigner") != 0)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "assigner %s cannot work here: RTMDet's priors are points, so one that compares "
                       "anchor boxes, as MaxIoUAssigner "
                       "does, trains a model that predicts nothing; use DynamicSoftLabelAssigner",
                       type);
    CP_TRY(read_section(
        train, "train_cfg",
        (const cp_arg[]){
            {"assigner", ANY}, {"allowed_border", ANY}, {"pos_weight", ANY}, {"debug", ANY}, {0}},
        v, error));
    const cp_arg args[] = {{"topk", CP_ARG_NUMBER, "13", 1, CD_MAX_TOP_K, .whole = true}, {0}};
    CP_TRY(read_section(cJSON_IsString(assigner) ? NULL : assigner, "assigner", args, v, error));
    config->top_k = (int)v[0].numbers[0];
    return CP_OK;
}

static cp_status read_stage2(cd_config *config, cp_error *error)
{
    const cJSON *stage2 = config->stage2_pipeline = cp_json_get(config->tree, "stage2");
    if (!stage2 || cJSON_IsArray(stage2))
        return CP_OK;
    cp_value v[CP_MAX_ARGS];
    CP_TRY(read_section(stage2, "stage2",
                        (const cp_arg[]){{"epochs", COUNT(1e9)}, {"pipeline", ANY, .required = true}, {0}}, v,
                        error));
    config->stage2_epochs = (int)v[0].numbers[0];
    config->stage2_pipeline = cp_json_get(stage2, "pipeline");
    return CP_OK;
}

static cp_status read_sections(cd_config *config, cp_error *error)
{
    const cp_arg args[] = {
        {"num_classes", COUNT(1e5)},
        {"mask_stride", COUNT(8)},
        {"mask_loss", CP_ARG_CHOICE, "\"whole\"", .choices = CP_CHOICES("whole", "window")},
        {"classes", ANY},
        {"pipeline", ANY},
        {"val_pipeline", ANY},
        {"stage2", ANY},
        {"optimizer", ANY},
        {"schedule", ANY},
        {"test", ANY},
        {"assigner", ANY},
        {"train_cfg", ANY},
        {"mmdet_version", ANY},
        {"filter_empty_gt", ANY},
        {"filter_cfg", ANY},
        {"group_by_aspect_ratio", ANY},
        {"oversample_thr", ANY},
        {"repeat", ANY},
        {"seg_prefix", ANY},
        {"seg_classes", ANY},
        {0}};
    cp_value v[CP_MAX(CP_COUNT(args), CP_MAX_ARGS)];
    bool bare = cJSON_IsArray(config->tree);
    CP_TRY(read_section(bare ? NULL : config->tree, "the config", args, v, error));
    config->class_count = (int)v[0].numbers[0];
    config->mask_stride = (int)v[1].numbers[0];
    config->mask_loss = (cd_mask_loss)v[2].numbers[0];
    if (v[1].count && config->mask_stride != 4 && config->mask_stride != 8)
        return cp_fail(error, CP_ERROR_ARGUMENT, "mask_stride must be 8, as in the stock model, or 4");
    config->pipeline = bare ? config->tree : cp_json_get(config->tree, "pipeline");
    config->val_pipeline = cp_json_get(config->tree, "val_pipeline");

    config->test = cp_json_get(config->tree, "test");
    CP_TRY(read_stage2(config, error));
    const cJSON *lists[] = {config->pipeline, config->val_pipeline, config->stage2_pipeline};
    for (size_t i = 0; i < CP_COUNT(lists); i++)
        if (lists[i] && !cJSON_IsArray(lists[i]))
            return cp_fail(error, CP_ERROR_ARGUMENT, "%s must be a list, in brackets", lists[i]->string);
    CP_TRY(read_optimizer(config, error));
    CP_TRY(read_schedule(config, error));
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

/* A file's names take its place in the tree, so that the run's record holds them. */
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

static cp_status read_test(const cJSON *section, cd_test_settings *settings, cp_error *error)
{
    enum { SCORE, MASK, DETECTIONS, CANDIDATES, CROPS, CENTERS, TILE, OVERLAP, CAP_PIXELS };
    const cp_arg args[] = {[SCORE] = {"score_thr", CP_ARG_NUMBER, SHARE},
                           [MASK] = {"mask_thr_binary", CP_ARG_NUMBER, .min = 0.001, .max = 0.999},
                           [DETECTIONS] = {"max_per_img", COUNT(1e6)},
                           [CANDIDATES] = {"nms_pre", COUNT(1e7)},
                           [CROPS] = {"crop_masks", .kind = CP_ARG_BOOL},
                           [CENTERS] = {"center_masks", .kind = CP_ARG_BOOL},
                           [TILE] = {"tile_size", CP_ARG_NUMBER, .max = CP_MAX_SIDE, .whole = true},
                           [OVERLAP] = {"tile_overlap", COUNT(CP_MAX_SIDE)},
                           [CAP_PIXELS] = {"cap_pixels", COUNT(1e10)},
                           {"min_bbox_size", CP_ARG_NUMBER, .max = 0},
                           {"nms", ANY},
                           {0}};
    const cp_arg nms_args[] = {{"type", CP_ARG_CHOICE, .choices = CP_CHOICES("nms", "soft_nms")},
                               {"iou_threshold", CP_ARG_NUMBER, SHARE},
                               {0}};
    cp_value v[CP_MAX_ARGS];
    CP_TRY(read_section(section, "test", args, v, error));
    settings->score_threshold = number_or(&v[SCORE], settings->score_threshold);
    settings->mask_threshold = number_or(&v[MASK], settings->mask_threshold);
    settings->max_detections = (int)number_or(&v[DETECTIONS], settings->max_detections);
    settings->candidates = (int)number_or(&v[CANDIDATES], settings->candidates);
    settings->cap_pixels = number_or(&v[CAP_PIXELS], v[DETECTIONS].count ? 0 : settings->cap_pixels);
    settings->crops_masks = number_or(&v[CROPS], settings->crops_masks) > 0;
    settings->centers_masks = number_or(&v[CENTERS], settings->centers_masks) > 0;
    if (v[TILE].count)
        settings->tile_size = v[TILE].numbers[0] > 0 ? (int)v[TILE].numbers[0] : -1;
    settings->tile_overlap = (int)number_or(&v[OVERLAP], settings->tile_overlap);
    CP_TRY(read_section(cp_json_get(section, "nms"), "test.nms", nms_args, v, error));
    settings->suppression = (cd_suppression)number_or(&v[0], settings->suppression);
    settings->iou_threshold = number_or(&v[1], settings->iou_threshold);
    return CP_OK;
}

cp_status cd_test_settings_read(const cJSON *section, const char *name, cd_test_settings *settings,
                                cp_error *error)
{
    cp_status status = read_test(section, settings, error);
    if (status != CP_OK)
        cp_error_prefix(error, "%s", name);
    return status;
}

void cd_put_test_settings(cp_buffer *out, const cd_test_settings *settings)
{
    cp_put_open(out, NULL, '{');
    cp_put_double(out, "score_thr", settings->score_threshold);
    cp_put_double(out, "mask_thr_binary", settings->mask_threshold);
    cp_put_int(out, "max_per_img", settings->max_detections);
    if (settings->candidates)
        cp_put_int(out, "nms_pre", settings->candidates);
    if (settings->cap_pixels > 0)
        cp_put_int(out, "cap_pixels", (int64_t)settings->cap_pixels);
    if (settings->crops_masks)
        cp_put_bool(out, "crop_masks", true);
    if (settings->centers_masks)
        cp_put_bool(out, "center_masks", true);
    if (settings->tile_size)
        cp_put_int(out, "tile_size", CP_MAX(settings->tile_size, 0));
    if (settings->tile_overlap)
        cp_put_int(out, "tile_overlap", settings->tile_overlap);
    cp_put_open(out, "nms", '{');
    cp_put_string(out, "type", settings->suppression == CD_SOFT_NMS ? "soft_nms" : "nms");
    cp_put_double(out, "iou_threshold", settings->iou_threshold);
    cp_buffer_text(out, "}}");
}

int cd_detection_cap_for(size_t most_instances)
{
    size_t cap = cp_size_align(most_instances + most_instances / 4, 100);
    return (int)CP_CLAMP(cap, 100, 1000000);
}

double cd_default_ema_momentum(int64_t steps)
{
    return CP_CLAMP(30.0 / (double)steps, 0.0002, 1);
}

double cd_rate_share(const cd_config *config, int64_t step, int64_t steps)
{
    double warming = config->warm_up > 0 ? fmin((double)step / (config->warm_up * (double)steps), 1) : 1;
    double past = (double)(step - 1) / (double)steps - config->cosine_from,
           late = past > 0 ? past / (1 - config->cosine_from) : 0;
    return warming * (config->final_ratio + (1 - config->final_ratio) * (1 + cos(CP_PI * late)) / 2);
}
