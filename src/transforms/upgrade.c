#include "transforms/upgrade.h"

#include <stdio.h>

#include "transforms/upgrade_step.h"

enum { PLACE_LENGTH = 200, MOST_DEPTH = 256 /* deeper, there are more steps than a pipeline may have */ };

typedef struct walk walk;
struct walk {
    const cp_transform *const *custom;
    cp_status (*visit)(walk *w, cJSON *step, const char *place, cp_error *error);
    int depth, version;

    /* The first step with a 2.x spelling, a 3.x spelling, and a size whose order matters; empty if there is
     * none. */
    char old_mark[PLACE_LENGTH], new_mark[PLACE_LENGTH], ambiguous_size[PLACE_LENGTH];
};

static bool is_custom(const walk *w, const cJSON *step)
{
    for (const cp_transform *const *custom = w->custom; custom && *custom; custom++)
        if ((*custom)->name && cp_step_has_type(step, (*custom)->name))
            return true;
    return false;
}

static cp_status walk_list(walk *w, cJSON *list, const char *key, cp_error *error);

/* Albu's transforms are Albumentations', whose spellings do not depend on MMDetection's version. */
static cp_status walk_step(walk *w, cJSON *step, const char *place, cp_error *error)
{
    if (!*cp_step_type(step) || is_custom(w, step))
        return CP_OK;
    char named[PLACE_LENGTH];
    snprintf(named, sizeof named, "%.160s (%.30s)", place, cJSON_GetStringValue(cp_json_get(step, "type")));
    bool has_policies = cp_step_has_type(step, "AutoAugment");
    cp_status status = has_policies ? CP_OK : w->visit(w, step, named, error);
    const char *key = has_policies ? "policies" : "transforms";
    if (status == CP_OK && !cp_step_has_type(step, "Albu"))
        status = walk_list(w, cJSON_GetObjectItemCaseSensitive(step, key), key, error);
    if (status == CP_OK && has_policies) /* last, since it renames them */
        status = w->visit(w, step, named, error);
    if (status != CP_OK)
        cp_error_prefix(error, "%s", named);
    return status;
}

/* A single transform is accepted in place of a list. Anything else is left for the parser to refuse. */
static cp_status walk_list(walk *w, cJSON *list, const char *key, cp_error *error)
{
    if (!list || w->depth == MOST_DEPTH)
        return CP_OK;
    w->depth++;
    bool single = cJSON_IsObject(list);
    size_t position = 0;
    for (cJSON *item = single ? list : list->child; item; item = single ? NULL : item->next) {
        char place[PLACE_LENGTH];
        snprintf(place, sizeof place, "%.150s[%zu]", key, position++);
        CP_TRY(cJSON_IsArray(item) ? walk_list(w, item, place, error) : walk_step(w, item, place, error));
    }
    w->depth--;
    return CP_OK;
}

static void remember_first(char first[PLACE_LENGTH], bool seen, const char *place)
{
    if (seen && !*first)
        snprintf(first, PLACE_LENGTH, "%s", place);
}

static cp_status note_marks(walk *w, cJSON *step, const char *place, cp_error *error)
{
    (void)error;
    remember_first(w->old_mark, cp_step_has_mark(step, 2), place);
    remember_first(w->new_mark, cp_step_has_mark(step, 3), place);
    remember_first(w->ambiguous_size, cp_step_ambiguous_size(step), place);
    return CP_OK;
}

static cp_status upgrade(walk *w, cJSON *step, const char *place, cp_error *error)
{
    (void)place;
    return cp_upgrade_step(step, w->version, error);
}

/* A release's name, such as "2.28.2" or "3.x", serves too. */
static cp_status read_version(const cJSON *given, int *version, cp_error *error)
{
    const char *name = cJSON_GetStringValue(given);
    double major = cJSON_IsNumber(given) ? given->valuedouble : 0;
    if (name && *name && (!name[1] || name[1] == '.'))
        major = *name - '0';
    if (!(major >= 2 && major < 4))
        return cp_fail(error, CP_ERROR_ARGUMENT, "mmdet_version must be 2 or 3");
    *version = (int)major;
    return CP_OK;
}

static cp_status tell_version(walk *w, cJSON *list, const char *key, const char **note, cp_error *error)
{
    w->visit = note_marks;
    CP_TRY(walk_list(w, list, key, error));
    w->version = *w->old_mark && !*w->new_mark ? 2 : 3;
    if (*w->ambiguous_size && *w->old_mark && *w->new_mark)
        return cp_fail(
            error, CP_ERROR_ARGUMENT,
            "%s is spelled as in MMDetection 2.x and %s as in 3.x, so the size in %s could be either "
            "way round; add \"mmdet_version\": 2 for (height, width), or 3 for (width, height)",
            w->old_mark, w->new_mark, w->ambiguous_size);
    if (*w->ambiguous_size && !*w->old_mark && !*w->new_mark)
        *note = "sizes are read as (width, height), as in MMDetection 3.x; add \"mmdet_version\": 3 to the "
                "config to confirm that, or 2 for (height, width)";
    return CP_OK;
}

cp_status cp_upgrade_pipeline(const cJSON *config, const cJSON *list, const char *key,
                              const cp_transform *const *custom, cJSON **upgraded, const char **note,
                              cp_error *error)
{
    if (!(*upgraded = cJSON_Duplicate(list, true)))
        return cp_fail_memory(error, "its steps");
    walk w = {.custom = custom};
    const cJSON *given = cJSON_IsObject(config) ? cp_json_get(config, "mmdet_version") : NULL;
    cp_status status =
        given ? read_version(given, &w.version, error) : tell_version(&w, *upgraded, key, note, error);
    w.visit = upgrade;
    if (status == CP_OK)
        status = walk_list(&w, *upgraded, key, error);
    if (status != CP_OK) {
        cJSON_Delete(*upgraded);
        *upgraded = NULL;
    }
    return status;
}
