/* Prints docs/config-keys.md from the declarations of the keys. `make reference` runs it. */
#include <stdio.h>

#include "model/config/config.h"
#include "model/families/families.h"

enum { MOST_FAMILIES = 16 };

/* The families that one table describes. */
typedef struct {
    const char *names[MOST_FAMILIES];
    cp_arg keys[MOST_FAMILIES][CD_MOST_MODEL_KEYS];
    int count;
} family_group;

static void begin_table(const char *heading, const char *introduction)
{
    printf("\n## %s\n\n%s\n\n| key | takes | meaning |\n| --- | --- | --- |\n", heading, introduction);
}

static void begin_row(const cp_arg *key)
{
    cp_buffer takes = {0};
    if (key->kind == CP_ARG_UNUSED)
        cp_buffer_text(&takes, "an object");
    else
        cp_arg_describe(key, &takes);
    printf("| `%s` | %s | %s", key->name, cp_buffer_string(&takes), key->help);
    cp_buffer_free(&takes);
    if (key->fallback)
        printf(" The default is %s.", key->fallback);
}

static void print_section(const char *heading, const char *introduction, const cp_arg *keys)
{
    begin_table(heading, introduction);
    for (const cp_arg *key = keys; key->name; key++) {
        begin_row(key);
        printf(" |\n");
    }
}

/* Most of these are read by other parts, so their declarations do not say what they take. */
static void print_top_level(void)
{
    printf("\n## The top level\n\nA config that is only a list is read as its `pipeline`. The one-stage "
           "models are "
           "RTMDet-Ins, which has masks and no anchors,\nand RetinaNet, which has anchors and no masks. HTC "
           "has a semantic head.\n\n");
    printf("| key | meaning |\n| --- | --- |\n");
    for (const cp_arg *key = cd_config_keys; key->name; key++)
        printf("| `%s` | %s |\n", key->name, key->help);
}

/* NULL if the family lacks it. */
static const cp_arg *find_key(const family_group *group, int family, const char *name)
{
    for (const cp_arg *key = group->keys[family]; key->name; key++)
        if (strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

/* The families that have the key, with that default unless it is NULL. */
static unsigned families_with(const family_group *group, const char *name, const char *fallback)
{
    unsigned found = 0;
    for (int family = 0; family < group->count; family++) {
        const cp_arg *key = find_key(group, family, name);
        if (key && (!fallback || strcmp(key->fallback, fallback) == 0))
            found |= 1U << family;
    }
    return found;
}

static void print_names(const family_group *group, unsigned families)
{
    for (int family = 0; families; family++) {
        if (!(families & 1U << family))
            continue;
        families &= ~(1U << family);
        int left = __builtin_popcount(families);
        printf("`%s`%s", group->names[family], left > 1 ? ", " : left ? " and " : "");
    }
}

static void print_model_key(const family_group *group, const cp_arg *key)
{
    begin_row(key);
    unsigned owners = families_with(group, key->name, NULL);
    unsigned described = families_with(group, key->name, key->fallback);
    while (described != owners) {
        const char *other = find_key(group, __builtin_ctz(owners & ~described), key->name)->fallback;
        unsigned alike = families_with(group, key->name, other);
        printf(" It is %s for ", other);
        print_names(group, alike);
        printf(".");
        described |= alike;
    }
    if (__builtin_popcount(owners) < group->count) {
        printf(" It is only for ");
        print_names(group, owners);
        printf(".");
    }
    printf(" |\n");
}

static void print_families(const char *heading, const char *introduction, bool two_stage)
{
    family_group group = {0};
    for (const cd_family *const *family = cd_families; *family; family++) {
        if (!cd_has_anchors(*family) || (*family)->has_proposals != two_stage)
            continue;
        group.names[group.count] = (*family)->name;
        (*family)->list_keys(*family, group.keys[group.count]);
        group.count++;
    }
    begin_table(heading, introduction);
    for (int family = 0; family < group.count; family++)
        for (const cp_arg *key = &group.keys[family][CD_BACKBONE_KEY_COUNT]; key->name; key++)
            if (__builtin_ctz(families_with(&group, key->name, NULL)) == family)
                print_model_key(&group, key);
}

static void print_family_defaults(void)
{
    printf("\n### Defaults of each family\n\n| family | `score_thr` | `nms.iou_threshold` |\n| --- | --- | "
           "--- |\n");
    for (const cd_family *const *family = cd_families; *family; family++)
        printf("| `%s` | %g | %g |\n", (*family)->name, (*family)->score_threshold, (*family)->iou_threshold);
}

int main(void)
{
    printf("# Config keys\n\n"
           "This page lists every key that `cocodet` reads from a JSON config. All are optional, and flags "
           "override them.\n"
           "[`configs/two-stage.json`](../configs/two-stage.json) is an example. `make reference` writes the "
           "page from the keys' declarations.\n");
    print_top_level();
    print_section("optimizer", "These keys say how a step changes the weights.", cd_optimizer_keys);
    print_section("schedule", "These keys say how long a run is, and what changes as it goes.",
                  cd_schedule_keys);
    print_section("test", "These keys say how the model predicts. The weights store them.", cd_test_keys);
    print_family_defaults();

    cp_arg backbone_keys[CD_MOST_MODEL_KEYS];
    cd_list_backbone_keys(cd_default_model()->family, backbone_keys);
    print_section("The backbone",
                  "These keys and those below go in [the `model` section](models.md#the-model-section), "
                  "beside `type` and `pretrained`.",
                  backbone_keys);
    print_families("RetinaNet", "The defaults are those of MMDetection's `retinanet_r50_fpn.py`.", false);
    print_families("Two-stage detectors", "The defaults are those of [the stock configs](two-stage.md).",
                   true);
    return 0;
}
