#include "coco/folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/name_table.h"

cp_file_identity cp_identify_file(const char *path)
{
    cp_file_identity identity = {""};
    struct stat status;
    if (stat(path, &status) == 0)
        snprintf(identity.text, sizeof identity.text, "%llx:%llx", (unsigned long long)status.st_dev,
                 (unsigned long long)status.st_ino);
    return identity;
}

typedef struct {
    const char *root;
    cp_path real_root;
    cp_name_table listed; /* the real paths of the folders */
    bool (*visit)(void *context, const char *relative);
    void *context;
} listing;

static int is_shown(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name); /* alphasort would depend on the locale */
}

/* A link to a folder above the root is a loop, and a folder below the root comes under its own name. */
static bool is_detour(const listing *list, const char *relative, const char *real)
{
    if (cp_path_within(list->root, real))
        return true;
    return cp_path_within(real, list->root) && !strstr(real + strlen(list->real_root.text), "/.") &&
           strcmp(real, cp_path_join(list->real_root.text, relative).text) != 0;
}

static cp_status list_folder(listing *list, const char *relative, int depth, cp_error *error);

static cp_status list_entry(listing *list, const char *relative, int depth, cp_error *error)
{
    enum { MAX_DEPTH = 16 };
    cp_path path = cp_path_join(list->root, relative), real;
    if (!cp_is_folder(path.text))
        return list->visit(list->context, relative) ? CP_OK : cp_fail_memory(error, "the list of files");
    if (depth == MAX_DEPTH || !realpath(path.text, real.text) || is_detour(list, relative, real.text))
        return CP_OK;
    size_t known = list->listed.count;
    uint32_t number = cp_name_add(&list->listed, real.text);
    if (number == CP_NO_NAME)
        return cp_fail_memory(error, "the list of files");
    return number < known ? CP_OK : list_folder(list, relative, depth + 1, error);
}

static cp_status list_folder(listing *list, const char *relative, int depth, cp_error *error)
{
    cp_path folder = cp_path_join(list->root, relative);
    struct dirent **entries;
    int count = scandir(folder.text, &entries, is_shown, compare_entries);
    if (count < 0)
        return depth && errno != ENOMEM ? CP_OK : cp_fail_errno(error, folder.text, "list the folder");
    cp_status status = CP_OK;
    for (int i = 0; i < count && status == CP_OK; i++)
        status = list_entry(list, cp_path_join(relative, entries[i]->d_name).text, depth, error);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return status;
}

cp_status cp_list_files(const char *folder, bool (*visit)(void *context, const char *relative), void *context,
                        cp_error *error)
{
    listing list = {.root = folder, .visit = visit, .context = context};
    if (!realpath(folder, list.real_root.text))
        return cp_fail_errno(error, folder, "list the folder");
    cp_status status = list_folder(&list, "", 0, error);
    cp_name_table_free(&list.listed);
    return status;
}
