#include "model/pipelines.h"

#include "model/detector.h"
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

/* Its %1$d is the side that an image is fitted to, %2$d twice that, and %3$d the side of a sample. */
#define RESIZE_AND_CROP(side)                                                                                \
    "{\"type\":\"RandomResize\",\"scale\":[" side "," side "],\"ratio_range\":[0.5,2],\"keep_ratio\":true}," \
    "{\"type\":\"RandomCrop\",\"crop_size\":[%3$d,%3$d],\"recompute_bbox\":true,\"allow_negative_crop\":"    \
    "true},"
#define FILTER "{\"type\":\"FilterAnnotations\",\"min_gt_bbox_wh\":[1,1]}"
#define COLOR_FLIP_AND_PAD                                                     \
    "{\"type\":\"YOLOXHSVRandomAug\"},{\"type\":\"RandomFlip\",\"prob\":0.5}," \
    "{\"type\":\"Pad\",\"size\":[%3$d,%3$d],\"pad_val\":114}"
#define RECIPE                                                                                               \
    "{\"pipeline\":[{\"type\":\"CachedMosaic\",\"img_scale\":[%1$d,%1$d],\"pad_val\":114}," RESIZE_AND_CROP( \
        "%2$d") COLOR_FLIP_AND_PAD ",{\"type\":\"CachedMixUp\",\"img_scale\":[%3$d,%3$d],\"ratio_range\":["  \
                                   "1,1],\"pad_val\":114,\"prob\":0.5}," FILTER                              \
                                   "],\"stage2\":{\"pipeline\":[" RESIZE_AND_CROP("%1$d") FILTER             \
        "," COLOR_FLIP_AND_PAD "]}}"

/* RTMDet fits every image into 640 pixels, which would shrink the small objects of large images out of reach.
 */
cp_status cd_take_mosaic_recipe(const cp_dataset *dataset, cd_config *config, cp_error *error)
{
    cd_shape typical;
    CP_TRY(find_typical_size(dataset, CD_USUAL_LONGEST_SIDE, &typical, error));
    int side = CP_MAX(typical.width, typical.height);
    char text[sizeof RECIPE + 64];
    snprintf(text, sizeof text, RECIPE, side, 2 * side, CP_MIN(side, 640));
    CP_TRY(cp_json_tree_parse(text, strlen(text), config->name, &config->tree, error));
    config->pipeline = cp_json_get(config->tree, "pipeline");
    config->stage2_pipeline = cp_json_get(cp_json_get(config->tree, "stage2"), "pipeline");
    return CP_OK;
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
