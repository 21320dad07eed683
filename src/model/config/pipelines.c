#include "model/config/pipelines.h"

#include "model/predict/predictor.h"
#include "offline/survey.h"
#include "transforms/pipeline.h"

/* In whole strides of the network. */
static cp_status find_typical_size(const cp_dataset *dataset, int most, cd_shape *size, cp_error *error)
{
    cp_survey survey;
    cp_status status = cp_survey_take(dataset, &survey, error);
    *size =
        cd_padded_shape(1, (int)CP_MIN(survey.heights.median, most), (int)CP_MIN(survey.widths.median, most));
    cp_survey_free(&survey);
    return status;
}

cp_status cd_plain_pipeline(const cp_dataset *dataset, cp_pipeline **pipeline, cp_error *error)
{
    cd_shape crop;
    CP_TRY(find_typical_size(dataset, 512, &crop, error));
    char text[600];
    snprintf(text, sizeof text,
             "[{\"type\":\"LimitSize\",\"max_side\":%d},"
             "{\"type\":\"RandomCrop\",\"crop_size\":[%d,%d],\"recompute_bbox\":true,\"allow_negative_crop\":"
             "true},"
             "{\"type\":\"FilterAnnotations\",\"keep_empty\":false},{\"type\":\"YOLOXHSVRandomAug\"},"
             "{\"type\":\"RandomFlip\",\"prob\":0.5},{\"type\":\"Pad\",\"size\":[%d,%d],\"pad_val\":114}]",
             CD_USUAL_LONGEST_SIDE, crop.width, crop.height, crop.width, crop.height);
    return cp_pipeline_parse(text, NULL, pipeline, error);
}

/* cJSON_AddItemReferenceToObject would leak when it cannot copy the key. This key is not copied. */
static bool add_copy(cJSON *object, const char *key, const cJSON *value)
{
    return object && cJSON_AddItemToObjectCS(object, key, cJSON_Duplicate(value, true));
}

cp_status cd_read_pipeline(const cd_config *config, const cJSON *list, const char *key,
                           cp_pipeline **pipeline, cp_error *error)
{
    const cJSON *version = cp_json_get(config->tree, "mmdet_version");
    cJSON *alone = cJSON_CreateObject();
    cp_status status =
        add_copy(alone, key, list) && (!version || add_copy(alone, "mmdet_version", version))
            ? cp_pipeline_from_tree(alone, config->name,
                                    &(cp_pipeline_options){sizeof(cp_pipeline_options), .key = key}, pipeline,
                                    error)
            : cp_fail_memory(error, config->name);
    cJSON_Delete(alone);
    return status;
}

cp_status cd_put_val_pipeline(const cd_config *config, cp_buffer *out, cp_error *error)
{
    cp_pipeline *pipeline;
    CP_TRY(cd_read_pipeline(config, config->val_pipeline, "val_pipeline", &pipeline, error));
    cp_put_tree(out, pipeline->list);
    cp_pipeline_free(pipeline);
    return CP_OK;
}
