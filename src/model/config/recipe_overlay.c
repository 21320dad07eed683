#include "model/config/recipe_overlay.h"

#include <stdlib.h>
#include <string.h>

#include "model/config/pipelines.h"

/* A choice of the recipe that only suits another, and goes when the config sets that one. */
static const struct {
    const char *section, *given, *dropped;
} dependents[] = {
    {"optimizer", "lr", "base_batch_size"},
    {"test", "max_per_img", "cap_pixels"},
    {"test", "tile_size", "tile_overlap"},
};

static void drop_dependents(cJSON *recipe, const cd_config *given)
{
    for (size_t i = 0; i < CP_COUNT(dependents); i++)
        if (cp_json_get(cp_json_get(given->tree, dependents[i].section), dependents[i].given))
            cJSON_DeleteItemFromObjectCaseSensitive(
                cJSON_GetObjectItemCaseSensitive(recipe, dependents[i].section), dependents[i].dropped);
    if (given->sgd) /* the recipe's rate is AdamW's */
        cJSON_DeleteItemFromObjectCaseSensitive(recipe, "optimizer");
    if (cJSON_IsFalse(cp_json_get(given->test, "crop_masks")))
        cJSON_DeleteItemFromObjectCaseSensitive(recipe, "mask_loss");
}

/* It takes over `value`, which is NULL if memory ran out. */
static bool set_member(cJSON *object, const char *key, cJSON *value)
{
    cJSON_DeleteItemFromObjectCaseSensitive(object, key);
    if (cJSON_AddItemToObject(object, key, value))
        return true;
    cJSON_Delete(value);
    return false;
}

/* The recipe was made for these already, or for the flags that override them. */
static bool is_in_recipe(const cJSON *section, const cJSON *key)
{
    static const char *const keys[] = {"steps", "epochs", "minutes", "batch_size"};
    for (size_t i = 0; i < CP_COUNT(keys); i++)
        if (strcmp(section->string, "schedule") == 0 && strcmp(key->string, keys[i]) == 0)
            return true;
    return false;
}

/* Sections are merged key by key. Anything else replaces the recipe's. */
static bool lay_over(cJSON *recipe, const cJSON *member)
{
    cJSON *section = cJSON_GetObjectItemCaseSensitive(recipe, member->string);
    if (!cJSON_IsObject(member) || !cJSON_IsObject(section))
        return set_member(recipe, member->string, cJSON_Duplicate(member, true));
    for (const cJSON *key = member->child; key; key = key->next)
        if (!cJSON_IsNull(key) && !is_in_recipe(member, key) &&
            !set_member(section, key->string, cJSON_Duplicate(key, true)))
            return false;
    return true;
}

/* The recipe's pipeline is in 3.x's spelling, so the config's val_pipeline must be too. */
static cp_status take_val_pipeline(cJSON *recipe, const cd_config *given, cp_error *error)
{
    cp_buffer text = {0};
    cJSON *list = NULL;
    cp_status status = cd_put_val_pipeline(given, &text, error);
    if (status == CP_OK)
        status = text.failed ? cp_fail_memory(error, given->name)
                             : cp_json_tree_parse(text.data, text.length, given->name, &list, error);
    cp_buffer_free(&text);
    CP_TRY(status);
    return set_member(recipe, "val_pipeline", list) ? CP_OK : cp_fail_memory(error, given->name);
}

/* One member to a line, and one step to a line, so that it can be edited. */
static void put_members(cp_buffer *out, const cJSON *tree)
{
    cp_buffer value = {0};
    for (const cJSON *member = tree->child; member; member = member->next) {
        cp_buffer_printf(out, "%s\n  \"%s\": ", member == tree->child ? "{" : ",", member->string);
        bool listed = cJSON_IsArray(member) && member->child;
        for (const cJSON *item = listed ? member->child : member; item; item = listed ? item->next : NULL) {
            cp_buffer_cut(&value, 0);
            cp_put_tree(&value, item);
            const char *before = !listed ? "" : item == member->child ? "[\n    " : ",\n    ";
            cp_buffer_printf(out, "%s%s", before, cp_buffer_string(&value));
        }
        cp_buffer_text(out, listed ? "\n  ]" : "");
    }
    cp_buffer_text(out, "\n}\n");
    out->failed |= value.failed;
    cp_buffer_free(&value);
}

static cp_status merge(cJSON *recipe, const cd_config *given, cp_error *error)
{
    drop_dependents(recipe, given);
    for (const cJSON *member = given->tree->child; member; member = member->next)
        if (!cJSON_IsNull(member) && strcmp(member->string, "mmdet_version") != 0 &&
            !lay_over(recipe, member))
            return cp_fail_memory(error, given->name);
    return given->val_pipeline ? take_val_pipeline(recipe, given, error) : CP_OK;
}

cp_status cd_overlay_recipe(cp_buffer *recipe, const cd_config *given, cp_error *error)
{
    cJSON *tree;
    CP_TRY(cp_json_tree_parse(recipe->data, recipe->length, "the recipe", &tree, error));
    cp_status status = merge(tree, given, error);
    cp_buffer_cut(recipe, 0);
    put_members(recipe, tree);
    cJSON_Delete(tree);
    return status;
}
