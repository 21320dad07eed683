#include "transforms/policies.h"

#include "base/error.h"

typedef struct {
    const char *type;
    double prob;
    int level;
} member;

/* Version 0 of the policies of Cubuk et al., "AutoAugment" (2019). */
static const member policies[][2] = {
    {{"Equalize", 0.8, 1}, {"ShearY", 0.8, 4}},
    {{"Color", 0.4, 9}, {"Equalize", 0.6, 3}},
    {{"Color", 0.4, 1}, {"Rotate", 0.6, 8}},
    {{"Solarize", 0.8, 3}, {"Equalize", 0.4, 7}},
    {{"Solarize", 0.4, 2}, {"Solarize", 0.6, 2}},
    {{"Color", 0.2, 0}, {"Equalize", 0.8, 8}},
    {{"Equalize", 0.4, 8}, {"SolarizeAdd", 0.8, 3}},
    {{"ShearX", 0.2, 9}, {"Rotate", 0.6, 8}},
    {{"Color", 0.6, 1}, {"Equalize", 1, 2}},
    {{"Invert", 0.4, 9}, {"Rotate", 0.6, 0}},
    {{"Equalize", 1, 9}, {"ShearY", 0.6, 3}},
    {{"Color", 0.4, 7}, {"Equalize", 0.6, 0}},
    {{"Posterize", 0.4, 6}, {"AutoContrast", 0.4, 7}},
    {{"Solarize", 0.6, 8}, {"Color", 0.6, 9}},
    {{"Solarize", 0.2, 4}, {"Rotate", 0.8, 9}},
    {{"Rotate", 1, 7}, {"TranslateY", 0.8, 9}},
    {{"ShearX", 0, 0}, {"Solarize", 0.8, 4}},
    {{"ShearY", 0.8, 0}, {"Color", 0.6, 4}},
    {{"Color", 1, 0}, {"Rotate", 0.6, 2}},
    {{"Equalize", 0.8, 4}, {"Equalize", 0, 8}},
    {{"Equalize", 1, 4}, {"AutoContrast", 0.6, 2}},
    {{"ShearY", 0.4, 7}, {"SolarizeAdd", 0.6, 7}},
    {{"Posterize", 0.8, 2}, {"Solarize", 0.6, 10}},
    {{"Solarize", 0.6, 8}, {"Equalize", 0.6, 1}},
    {{"Color", 0.8, 6}, {"Rotate", 0.4, 5}},
};

static const char *const space[] = {"AutoContrast", "Equalize",    "Invert", "Rotate",     "Posterize",
                                    "Solarize",     "SolarizeAdd", "Color",  "Contrast",   "Brightness",
                                    "Sharpness",    "ShearX",      "ShearY", "TranslateX", "TranslateY"};

/* These two return NULL if memory runs out, or ran out for the list. */

static cJSON *add_branch(cJSON *list)
{
    cJSON *branch = list ? cJSON_CreateArray() : NULL;
    return cJSON_AddItemToArray(list, branch) ? branch : NULL;
}

static cJSON *add_step(cJSON *list, const char *type)
{
    cJSON *step = list ? cJSON_CreateObject() : NULL;
    return cJSON_AddItemToArray(list, step) && cJSON_AddStringToObject(step, "type", type) ? step : NULL;
}

static bool add_member(cJSON *branch, member added)
{
    cJSON *step = add_step(branch, added.type);
    return step && cJSON_AddNumberToObject(step, "prob", added.prob) &&
           cJSON_AddNumberToObject(step, "level", added.level);
}

cJSON *cp_auto_augment_policies(void)
{
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < CP_COUNT(policies); i++) {
        cJSON *branch = add_branch(list);
        if (!add_member(branch, policies[i][0]) || !add_member(branch, policies[i][1])) {
            cJSON_Delete(list);
            return NULL;
        }
    }
    return list;
}

cJSON *cp_rand_augment_space(void)
{
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < CP_COUNT(space); i++) {
        if (!add_step(add_branch(list), space[i])) {
            cJSON_Delete(list);
            return NULL;
        }
    }
    return list;
}
