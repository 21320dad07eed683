#include "model/config/recipe_config.h"

#include <string.h>

#include "model/config/pipelines.h"
#include "model/config/recipe_overlay.h"
#include "model/config/tree_builder.h"

/* ---- The tree ---- */

static void add_resize(cd_tree_builder *builder, cJSON *list, const cd_recipe *recipe, double jitter)
{
    cJSON *resize = cd_add_transform(builder, list, "Resize");
    int side = cp_ceil(jitter * recipe->scale * recipe->statistics.fitted_side);
    if (side) {
        cd_add_pair(builder, resize, "scale", side, side);
        cd_add_bool(builder, resize, "keep_ratio", true);
    } else {
        cd_add_number(builder, resize, "scale_factor", round(1e4 * jitter * recipe->scale) / 1e4);
    }
}

static void add_random_resize(cd_tree_builder *builder, cJSON *list, const cd_recipe *recipe)
{
    cJSON *choice = cd_add_transform(builder, list, "RandomChoice");
    cJSON *resizes = cd_add_list(builder, choice, "transforms");
    for (int i = 0; i < CD_RECIPE_JITTERS; i++)
        add_resize(builder, resizes, recipe, cd_recipe_jitters[i]);
}

static void add_crop(cd_tree_builder *builder, cJSON *list, cd_shape size, bool may_be_empty)
{
    cJSON *crop = cd_add_transform(builder, list, "RandomCrop");
    cd_add_pair(builder, crop, "crop_size", size.width, size.height);
    cd_add_bool(builder, crop, "recompute_bbox", true);
    cd_add_bool(builder, crop, "allow_negative_crop", may_be_empty);
}

/* Three in four empty crops are drawn again, so that sparse images teach as much as dense ones. */
static void add_random_crop(cd_tree_builder *builder, cJSON *list, cd_shape size)
{
    cJSON *choice = cd_add_transform(builder, list, "RandomChoice");
    cd_add_pair(builder, choice, "prob", 0.75, 0.25);
    cJSON *crops = cd_add_list(builder, choice, "transforms");
    add_crop(builder, crops, size, false);
    add_crop(builder, crops, size, true);
}

/* The crop before it is wider by the diagonal, so that the turn leaves few empty corners. */
static void add_turn(cd_tree_builder *builder, cJSON *list, cd_shape crop)
{
    int diagonal = cp_ceil(hypot(crop.width, crop.height));
    add_random_crop(builder, list, (cd_shape){.height = diagonal, .width = diagonal});
    cJSON *turn = cd_add_transform(builder, list, "RandomRotate");
    cd_add_number(builder, turn, "prob", 0.8);
    cd_add_number(builder, turn, "img_border_value", CD_PAD_GRAY);
    cd_add_bool(builder, turn, "recompute_bbox", true);
}

static void add_flip(cd_tree_builder *builder, cJSON *list, bool every_way)
{
    cJSON *flip = cd_add_transform(builder, list, "RandomFlip");
    cd_add_number(builder, flip, "prob", every_way ? 0.75 : 0.5);
    if (!every_way)
        return;
    cJSON *directions = cd_add_list(builder, flip, "direction");
    cd_add_string(builder, directions, NULL, "horizontal");
    cd_add_string(builder, directions, NULL, "vertical");
    cd_add_string(builder, directions, NULL, "diagonal");
}

/* Lighting and exposure vary in any set. Hue and saturation may be all that tells two classes apart. */
static void add_color_jitter(cd_tree_builder *builder, cJSON *list, bool varies_hue)
{
    cJSON *jitter = cd_add_transform(builder, list, "ColorJitter");
    cd_add_number(builder, jitter, "p", 0.8);
    cd_add_number(builder, jitter, "brightness", 0.3);
    cd_add_number(builder, jitter, "contrast", 0.2);
    cd_add_number(builder, jitter, "saturation", varies_hue ? 0.2 : 0);
    cd_add_number(builder, jitter, "hue", varies_hue ? 0.02 : 0);
}

static void add_pipeline(cd_tree_builder *builder, cJSON *config, const cd_recipe *recipe)
{
    cJSON *list = cd_add_list(builder, config, "pipeline");
    add_random_resize(builder, list, recipe);
    if (cd_family_is_rotated(recipe->family))
        add_turn(builder, list, recipe->crop);
    add_random_crop(builder, list, recipe->crop);
    cJSON *filter = cd_add_transform(builder, list, "FilterAnnotations");
    cd_add_pair(builder, filter, "min_gt_bbox_wh", 2, 2);
    cd_add_bool(builder, filter, "keep_empty", false);
    if (cd_recipe_turns_by_quarters(recipe))
        cd_add_transform(builder, list, "D4");
    else
        add_flip(builder, list, recipe->statistics.any_way_up);
    add_color_jitter(builder, list, recipe->varies_hue);
    cJSON *pad = cd_add_transform(builder, list, "Pad");
    cd_add_pair(builder, pad, "size", recipe->crop.width, recipe->crop.height);
    cd_add_number(builder, pad, "pad_val", CD_PAD_GRAY);
}

static void add_val_pipeline(cd_tree_builder *builder, cJSON *config, const cd_recipe *recipe)
{
    cJSON *list = cd_add_list(builder, config, "val_pipeline");
    add_resize(builder, list, recipe, 1);
    cJSON *stretch = cd_add_transform(builder, list, "ResizeToMultiple");
    cd_add_number(builder, stretch, "size_divisor", 32);
}

/* As in the stock models, a quarter of the samples are positives, and NMS gets twice the proposals. */
static void add_two_stage_model(cd_tree_builder *builder, cJSON *model, const cd_recipe *recipe)
{
    cd_roi_budget rois = recipe->rois;
    if (recipe->anchor_scale > 0)
        cd_add_number(builder, model, "scales", recipe->anchor_scale);
    cd_add_number(builder, model, "rpn_samples", CP_MAX(256, 4 * rois.positives));
    cd_add_number(builder, model, "roi_samples", 4 * rois.positives);
    cd_add_number(builder, model, "train_nms_pre", 2 * rois.training_proposals);
    cd_add_number(builder, model, "train_proposals", rois.training_proposals);
    cd_add_number(builder, model, "test_nms_pre", 2 * rois.test_proposals);
    cd_add_number(builder, model, "test_proposals", rois.test_proposals);
    /* Otherwise no anchor would learn the objects at a tile's edge. */
    cd_add_number(builder, model, "allowed_border", -1);
}

static void add_model(cd_tree_builder *builder, cJSON *config, const cd_recipe *recipe)
{
    if (recipe->chosen_model)
        cd_add_string(builder, cd_add_object(builder, config, "model"), "type", recipe->chosen_model);
    else if (recipe->family->has_proposals)
        add_two_stage_model(builder, cd_add_object(builder, config, "model"), recipe);
    else if (recipe->anchor_scale > 0)
        cd_add_number(builder, cd_add_object(builder, config, "model"), "octave_base_scale",
                      recipe->anchor_scale);
}

static void add_optimizer(cd_tree_builder *builder, cJSON *config, const cd_recipe *recipe)
{
    cJSON *optimizer = cd_add_object(builder, config, "optimizer");
    cd_add_string(builder, optimizer, "type", "AdamW");
    if (recipe->learning_rate == 0) {
        cd_add_number(builder, optimizer, "lr", 0.001 * recipe->family->rate_factor);
        cd_add_number(builder, optimizer, "base_batch_size", recipe->base_batch_size);
    } else {
        cd_add_number(builder, optimizer, "lr", fmax(recipe->learning_rate, 0));
    }
    if (!recipe->family->has_norms_in_head)
        return;
    /* Under frozen norms the gradients vary much from step to step, and these even them out. */
    cd_add_pair(builder, optimizer, "betas", 0.9, 0.95);
    cd_add_number(builder, optimizer, "max_norm", 1);
}

static void add_schedule(cd_tree_builder *builder, cJSON *config, const cd_recipe *recipe)
{
    cJSON *schedule = cd_add_object(builder, config, "schedule");
    if (recipe->length.minutes > 0)
        cd_add_number(builder, schedule, "minutes", recipe->length.minutes);
    if (recipe->length.steps)
        cd_add_number(builder, schedule, "steps", (double)recipe->length.steps);
    else if (recipe->length.epochs)
        cd_add_number(builder, schedule, "epochs", recipe->length.epochs);
    cd_add_number(builder, schedule, "batch_size", recipe->batch_size);
    cd_add_bool(builder, schedule, "ema", true);
    if (recipe->ema_momentum > 0)
        cd_add_number(builder, schedule, "ema_momentum", recipe->ema_momentum);
    /* The statistics of a few crops are far from those that prediction will use. */
    cd_add_number(builder, schedule, "freeze_norms_from", recipe->family->has_norms_in_head ? 0.25 : 0.6);
}

static void add_test(cd_tree_builder *builder, cJSON *config, const cd_recipe *recipe)
{
    cJSON *test = cd_add_object(builder, config, "test");
    cd_add_number(builder, test, "max_per_img", recipe->max_detections);
    cd_add_number(builder, test, "cap_pixels", (double)recipe->cap_pixels);
    cd_add_number(builder, test, "tile_size", recipe->tile_side);
    cd_add_number(builder, test, "tile_overlap", recipe->tile_overlap);
    if (!cd_has_dynamic_masks(recipe->family))
        return;
    cd_add_bool(builder, test, "crop_masks", true);
    cd_add_bool(builder, test, "center_masks", true);
}

static cp_status build_config(const cd_recipe *recipe, cJSON **tree, cp_error *error)
{
    cd_tree_builder builder = {0};
    cJSON *config = cd_add_object(&builder, NULL, NULL);
    add_pipeline(&builder, config, recipe);
    add_val_pipeline(&builder, config, recipe);
    if (recipe->repeat > 1)
        cd_add_number(&builder, config, "repeat", recipe->repeat);
    if (recipe->oversample_thr > 0)
        cd_add_number(&builder, config, "oversample_thr", recipe->oversample_thr);
    if (recipe->samples_by_area)
        cd_add_string(&builder, config, "sample_by", "area");
    if (cd_has_dynamic_masks(recipe->family))
        cd_add_string(&builder, config, "mask_loss", "window");
    if (recipe->fine_masks)
        cd_add_number(&builder, config, "mask_stride", 4);
    if (recipe->initial_box_size)
        cd_add_number(&builder, config, "initial_box_size", recipe->initial_box_size);
    add_model(&builder, config, recipe);
    add_optimizer(&builder, config, recipe);
    add_schedule(&builder, config, recipe);
    add_test(&builder, config, recipe);
    return cd_finish_tree(&builder, "the recipe", tree, error);
}

/* ---- The text ---- */

static bool has_key(const cJSON *value, const char *key)
{
    return value->string && strcmp(value->string, key) == 0;
}

/* The space before an item of a list or a member of an object, which keeps the recipe's lines short. */
static const char *space_before(const cJSON *item, const cJSON *parent)
{
    if (has_key(parent, "transforms"))
        return "\n      ";
    if (has_key(item, "crop_masks"))
        return "\n           ";
    if (has_key(item, "train_nms_pre"))
        return "\n            ";
    return item == parent->child ? "" : " ";
}

/* For the recipe's own values, whose keys need no escapes. */
static void put_spaced(cp_buffer *out, const cJSON *value)
{
    if (cJSON_IsNumber(value)) {
        cp_buffer number = {0};
        cp_put_double(&number, NULL, value->valuedouble);
        cp_buffer_text(out, cp_buffer_string(&number));
        out->failed |= number.failed;
        cp_buffer_free(&number);
    } else if (value->child) {
        bool is_object = cJSON_IsObject(value);
        cp_buffer_text(out, is_object ? "{" : "[");
        for (const cJSON *item = value->child; item; item = item->next) {
            cp_buffer_text(out, space_before(item, value));
            if (is_object)
                cp_buffer_printf(out, "\"%s\": ", item->string);
            put_spaced(out, item);
            cp_buffer_text(out, item->next ? "," : "");
        }
        cp_buffer_text(out, is_object ? "}" : "]");
    } else {
        cp_put_tree(out, value);
    }
}

typedef void (*put_value_fn)(cp_buffer *out, const cJSON *value);

static void put_one_item_a_line(cp_buffer *out, const cJSON *list, put_value_fn put_value)
{
    cp_buffer_text(out, "[\n");
    for (const cJSON *item = list->child; item; item = item->next) {
        cp_buffer_text(out, "    ");
        put_value(out, item);
        cp_buffer_text(out, item->next ? ",\n" : "\n");
    }
    cp_buffer_text(out, "  ]");
}

/* One member a line. A merged config may hold any values, so those are compact, and all its lists are split.
 */
static void put_config(cp_buffer *out, const cJSON *config, bool merged)
{
    put_value_fn put_value = merged ? cp_put_tree : put_spaced;
    cp_buffer_text(out, "{\n");
    for (const cJSON *member = config->child; member; member = member->next) {
        bool split =
            merged ? cJSON_IsArray(member) && member->child : member == cp_json_get(config, "pipeline");
        cp_buffer_printf(out, "  \"%s\": ", member->string);
        if (split)
            put_one_item_a_line(out, member, put_value);
        else
            put_value(out, member);
        cp_buffer_text(out, member->next ? ",\n" : "\n");
    }
    cp_buffer_text(out, "}\n");
}

cp_status cd_write_recipe(const cd_recipe *recipe, const cd_config *given, cp_buffer *text, cp_error *error)
{
    cJSON *config;
    CP_TRY(build_config(recipe, &config, error));
    bool merged = given->tree != NULL;
    cp_status status = merged ? cd_overlay_recipe(config, given, error) : CP_OK;
    if (status == CP_OK)
        put_config(text, config, merged);
    cJSON_Delete(config);
    CP_TRY(status);
    return text->failed ? cp_fail_memory(error, "the recipe") : CP_OK;
}
