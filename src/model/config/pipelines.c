#include "model/config/pipelines.h"

#include "model/config/tree_builder.h"
#include "model/runtime/engine.h"
#include "offline/survey.h"
#include "transforms/pipeline.h"

enum { LARGEST_PLAIN_CROP = 512 };

/* The median image, rounded up to whole strides of the network. */
static cp_status choose_plain_crop(const cp_dataset *dataset, cd_shape *crop, cp_error *error)
{
    cp_survey survey;
    cp_status status = cp_survey_take(dataset, &survey, error);
    int height = (int)CP_MIN(survey.heights.median, LARGEST_PLAIN_CROP);
    int width = (int)CP_MIN(survey.widths.median, LARGEST_PLAIN_CROP);
    *crop = cd_padded_shape(1, height, width);
    cp_survey_free(&survey);
    return status;
}

static void build_plain_pipeline(cd_tree_builder *builder, cd_shape size)
{
    cJSON *list = cd_add_list(builder, NULL, NULL);
    cJSON *limit = cd_add_transform(builder, list, "LimitSize");
    cd_add_number(builder, limit, "max_side", CD_USUAL_LONGEST_SIDE);
    cJSON *crop = cd_add_transform(builder, list, "RandomCrop");
    cd_add_pair(builder, crop, "crop_size", size.width, size.height);
    cd_add_bool(builder, crop, "recompute_bbox", true);
    cd_add_bool(builder, crop, "allow_negative_crop", true);
    cJSON *filter = cd_add_transform(builder, list, "FilterAnnotations");
    cd_add_bool(builder, filter, "keep_empty", false);
    cd_add_transform(builder, list, "YOLOXHSVRandomAug");
    cJSON *flip = cd_add_transform(builder, list, "RandomFlip");
    cd_add_number(builder, flip, "prob", 0.5);
    cJSON *pad = cd_add_transform(builder, list, "Pad");
    cd_add_pair(builder, pad, "size", size.width, size.height);
    cd_add_number(builder, pad, "pad_val", CD_PAD_GRAY);
}

static cp_status read_built(cd_tree_builder *builder, const char *name, const char *key,
                            cp_pipeline **pipeline, cp_error *error)
{
    cJSON *tree;
    CP_TRY(cd_finish_tree(builder, name, &tree, error));
    cp_pipeline_options options = {.struct_size = sizeof options, .key = key};
    cp_status status = cp_pipeline_from_tree(tree, name, &options, pipeline, error);
    cJSON_Delete(tree);
    return status;
}

cp_status cd_plain_pipeline(const cp_dataset *dataset, cp_pipeline **pipeline, cp_error *error)
{
    cd_shape crop;
    CP_TRY(choose_plain_crop(dataset, &crop, error));
    cd_tree_builder builder = {0};
    build_plain_pipeline(&builder, crop);
    return read_built(&builder, "the default pipeline", "pipeline", pipeline, error);
}

cp_status cd_read_pipeline(const cd_config *config, const cJSON *list, const char *key,
                           cp_pipeline **pipeline, cp_error *error)
{
    const cJSON *version = cp_json_get(config->tree, "mmdet_version");
    cd_tree_builder builder = {0};
    cJSON *top = cd_add_object(&builder, NULL, NULL);
    cd_add_copy(&builder, top, key, list);
    if (version)
        cd_add_copy(&builder, top, "mmdet_version", version);
    return read_built(&builder, config->name, key, pipeline, error);
}

cp_status cd_copy_val_pipeline(const cd_config *config, cJSON **list, cp_error *error)
{
    cp_pipeline *pipeline;
    CP_TRY(cd_read_pipeline(config, config->val_pipeline, "val_pipeline", &pipeline, error));
    *list = cJSON_Duplicate(pipeline->list, true);
    cp_pipeline_free(pipeline);
    return *list ? CP_OK : cp_fail_memory(error, config->name);
}
