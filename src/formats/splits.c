#include "formats/splits.h"

#include <string.h>

const char *const *cp_split_spellings(const char *split)
{
    static const char *const spellings[][4] = {{"train"}, {"val", "valid", "validation"}, {"test"}};
    for (size_t i = 0; i < CP_COUNT(spellings); i++)
        if (strcmp(split, spellings[i][0]) == 0)
            return spellings[i];
    return NULL;
}

cp_path cp_find_split(const char *folder, const char *split, const char *ending)
{
    for (const char *const *spelling = cp_split_spellings(split); *spelling; spelling++) {
        char name[32];
        snprintf(name, sizeof name, "%s%s", *spelling, ending);
        cp_path path = cp_path_join(folder, name);
        if (*ending ? cp_is_file(path.text) : cp_is_folder(path.text))
            return path;
    }
    return (cp_path){""};
}

cp_status cp_choose_split(cp_splits *splits, const char *folder, const char *ending, cp_path *path,
                          cp_error *error)
{
    *path = (cp_path){""};
    if (!*cp_find_split(folder, "train", ending).text)
        return CP_OK;
    splits->found = true;
    splits->has_val = *cp_find_split(folder, "val", ending).text;
    *path = cp_find_split(folder, splits->wanted, ending);
    if (!*path->text)
        return cp_fail(error, CP_ERROR_DATA, "%s: it has no %s split; choose another with --split", folder,
                       splits->wanted);
    return CP_OK;
}
