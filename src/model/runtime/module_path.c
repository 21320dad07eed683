#include "model/runtime/module_path.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static bool lies_near(const char *file, const char *name, cp_path *path)
{
    char *folder = realpath(file, NULL);
    if (!folder)
        return false;
    *strrchr(folder, '/') = '\0';
    *path = cp_path_join(folder, name);
    if (!cp_is_file(path->text))
        *path = cp_path_join(cp_path_join(folder, "../lib").text, name);
    free(folder);
    return cp_is_file(path->text);
}

bool cd_find_module(const char *name, cp_path *path)
{
    /* dladdr takes any address in this library. For a program it gives argv[0], which may be relative or
     * wrong. */
    Dl_info own;
    return (dladdr("", &own) && own.dli_fname[0] == '/' && lies_near(own.dli_fname, name, path)) ||
           lies_near("/proc/self/exe", name, path);
}
