#include "model/config/test_pipeline.h"

#include <string.h>

#include "model/config/pipelines.h"
#include "model/config/tree_builder.h"
#include "transforms/pipeline.h"

/* `names` ends with NULL. */
static bool is_one_of(const cp_step *step, const char *const *names)
{
    for (size_t i = 0; names[i]; i++)
        if (strcmp(step->op->name, names[i]) == 0)
            return true;
    return false;
}

/* ---- Making one ---- */

/* How a training pipeline sets the scale of its samples. */
typedef struct {
    int resizes;
    const cJSON *whole_image_resize; /* the only resize, if no crop comes before it; else NULL */
    double image_share;              /* of the sides of what is first resized: a half after a mosaic */
} scaling;

static scaling find_scaling(const cp_pipeline *pipeline)
{
    static const char *const crops[] = {"RandomCrop", NULL};
    static const char *const mosaics[] = {"Mosaic", "CachedMosaic", NULL};
    static const char *const resizes[] = {"Resize",           "RandomResize", "RandomChoiceResize",
                                          "ResizeToMultiple", "LimitSize",    NULL};
    scaling found = {.image_share = 1};
    bool cropped = false;
    const cp_step *step = pipeline->steps;
    for (const cJSON *written = pipeline->list->child; written; written = written->next) {
        cropped |= is_one_of(step, crops);
        if (is_one_of(step, mosaics) && !found.resizes)
            found.image_share /= 2;
        if (is_one_of(step, resizes)) {
            found.resizes++;
            found.whole_image_resize = found.resizes == 1 && !cropped ? written : NULL;
        }
        step = cp_step_end(step);
    }
    return found;
}

/* A single number stands for a pair of equal ones. */
static double number_at(const cJSON *pair, int index)
{
    return cJSON_GetNumberValue(cJSON_IsArray(pair) ? cJSON_GetArrayItem(pair, index) : pair);
}

/* 1 if the range holds that, or else its geometric mean. */
static double typical_ratio(const cJSON *range)
{
    if (!range)
        return 1;
    double low = number_at(range, 0);
    double high = number_at(range, 1);
    return low <= 1 && high >= 1 ? 1 : sqrt(low * high);
}

/* NULL for a transform that resizes by a factor. */
static const cJSON *target_sizes(const cJSON *resize)
{
    const cJSON *several = cp_json_get(resize, "scales");
    return several ? several : cp_json_get(resize, "scale");
}

/* `sizes` is one size or a list of them. */
static double mean_side(const cJSON *sizes, int axis, double factor)
{
    bool several = cJSON_IsArray(sizes->child);
    int count = several ? cJSON_GetArraySize(sizes) : 1;
    double mean = 0;
    for (int i = 0; i < count; i++)
        mean += factor * number_at(several ? cJSON_GetArrayItem(sizes, i) : sizes, axis) / count;
    return fmax(round(mean), 1);
}

static void add_mean_resize(cd_tree_builder *builder, cJSON *list, const cJSON *random, double image_share)
{
    const cJSON *sizes = target_sizes(random);
    double factor = image_share * typical_ratio(cp_json_get(random, "ratio_range"));
    cJSON *resize = cd_add_transform(builder, list, "Resize");
    cd_add_pair(builder, resize, "scale", mean_side(sizes, 0, factor), mean_side(sizes, 1, factor));
    cd_add_bool(builder, resize, "keep_ratio", cJSON_IsTrue(cp_json_get(random, "keep_ratio")));
}

static void add_resize_by(cd_tree_builder *builder, cJSON *list, double factor)
{
    cJSON *resize = cd_add_transform(builder, list, "Resize");
    cd_add_number(builder, resize, "scale_factor", factor);
}

static cp_status pad_and_finish(cd_tree_builder *builder, cJSON **list, cp_error *error)
{
    cJSON *pad = cd_add_transform(builder, builder->root, "Pad");
    cd_add_number(builder, pad, "size_divisor", 32);
    cd_add_number(builder, pad, "pad_val", CD_PAD_GRAY);
    return cd_finish_tree(builder, "the test pipeline", list, error);
}

cp_status cd_test_pipeline_like(const cp_pipeline *training, double typical_scale, cJSON **list,
                                cp_error *error)
{
    scaling found = find_scaling(training);
    cd_tree_builder builder = {0};
    cJSON *steps = cd_add_list(&builder, NULL, NULL);
    if (cp_json_get(found.whole_image_resize, "max_side"))
        cd_add_copy(&builder, steps, NULL, found.whole_image_resize);
    else if (target_sizes(found.whole_image_resize))
        add_mean_resize(&builder, steps, found.whole_image_resize, found.image_share);
    else if (found.resizes || fabs(typical_scale - 1) > 0.01)
        add_resize_by(&builder, steps, round(1000 * typical_scale) / 1000);
    return pad_and_finish(&builder, list, error);
}

cp_status cd_plain_test_pipeline(double scale, bool stretches, cJSON **list, cp_error *error)
{
    cd_tree_builder builder = {0};
    cJSON *steps = cd_add_list(&builder, NULL, NULL);
    if (scale > 0) {
        add_resize_by(&builder, steps, scale);
    } else {
        cJSON *limit = cd_add_transform(&builder, steps, "LimitSize");
        cd_add_number(&builder, limit, "max_side", CD_USUAL_LONGEST_SIDE);
    }
    if (stretches)
        cd_add_transform(&builder, steps, "ResizeToMultiple");
    return pad_and_finish(&builder, list, error);
}

/* ---- Reading one ---- */

/* The type may have a scope before it, as in "mmdet.Resize". */
static bool has_type(const cJSON *transform, const char *name)
{
    const char *type = cJSON_GetStringValue(cp_json_get(transform, "type"));
    if (!type)
        return false;
    const char *dot = strrchr(type, '.');
    return strcmp(dot ? dot + 1 : type, name) == 0;
}

bool cd_test_pipeline_stretches(const cJSON *list)
{
    for (const cJSON *item = list ? list->child : NULL; item; item = item->next)
        if (has_type(item, "ResizeToMultiple") || cd_test_pipeline_stretches(item))
            return true;
    return false;
}

static cp_status require_one_fixed_view(const cp_pipeline *pipeline, const char *name, cp_error *error)
{
    /* These leave the image whole and upright, and the same each time. */
    static const char *const suitable[] = {
        "LoadImageFromFile", "LoadAnnotations", "Resize",           "LimitSize",  "Pad",
        "Normalize",         "LimitInstances",  "LimitBBoxes",      "SegRescale", "Compose",
        "MultiScaleFlipAug", "PackDetInputs",   "ResizeToMultiple", NULL};
    if (pipeline->views > 1)
        return cp_fail(error, CP_ERROR_ARGUMENT,
                       "%s: val_pipeline's MultiScaleFlipAug makes %d views of each image, and prediction "
                       "takes one; give it one scale and no flip",
                       name, pipeline->views);
    size_t position = 0;
    for (size_t i = 0; i < pipeline->step_count; i += 1 + pipeline->steps[i].descendants) {
        const cp_step *outer = &pipeline->steps[i];
        for (const cp_step *step = outer; step < cp_step_end(outer); step++)
            if (!is_one_of(step, suitable))
                return cp_fail(error, CP_ERROR_ARGUMENT,
                               "%s: val_pipeline[%zu] (%s) is for training; remove it, since prediction only "
                               "resizes, pads and normalises",
                               name, position, step->op->name);
        position++;
    }
    return CP_OK;
}

cp_status cd_read_test_pipeline(const cJSON *list, const char *name, cp_pipeline **pipeline, cp_error *error)
{
    cp_pipeline_options options = {.struct_size = sizeof options, .key = "val_pipeline"};
    CP_TRY(cp_pipeline_from_tree(list, name, &options, pipeline, error));
    /* Labels play no part in prediction, so they must neither take memory nor reject an image. */
    (*pipeline)->with_masks = false;
    (*pipeline)->with_semantic = false;
    cp_status status = require_one_fixed_view(*pipeline, name, error);
    if (status != CP_OK) {
        cp_pipeline_free(*pipeline);
        *pipeline = NULL;
    }
    return status;
}
