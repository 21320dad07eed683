#include "coco/class_list.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"

static cp_status add_class(cp_name_table *classes, const char *name, const char *source, cp_error *error)
{
    size_t known = classes->count;
    uint32_t label = cp_name_add(classes, name);
    if (label == CP_NO_NAME)
        return cp_fail_memory(error, source);
    if (label < known)
        return cp_fail(error, CP_ERROR_DATA, "%s: \"%s\" is listed twice; remove one", source, name);
    return CP_OK;
}

static cp_status require_some(const cp_name_table *classes, const char *source, cp_error *error)
{
    if (!classes->count)
        return cp_fail(error, CP_ERROR_DATA, "%s: no class is named; name some, or leave the list out",
                       source);
    return CP_OK;
}

static char *trim(char *line)
{
    char *end = line + strlen(line);
    while (end > line && strchr(" \t", end[-1]))
        *--end = 0;
    return line + strspn(line, " \t");
}

static cp_status add_lines(const char *path, const cp_buffer *text, cp_name_table *classes, cp_error *error)
{
    if (strlen(cp_buffer_string(text)) != text->length)
        return cp_fail(error, CP_ERROR_DATA, "%s: not UTF-8 text; save it as that, with one class a line",
                       path);
    char *rest = text->data;
    if (rest && strncmp(rest, "\xef\xbb\xbf", 3) == 0)
        rest += 3;
    while (rest) {
        const char *name = trim(strsep(&rest, "\r\n"));
        if (*name)
            CP_TRY(add_class(classes, name, path, error));
    }
    return require_some(classes, path, error);
}

cp_status cp_class_list_read(const char *path, cp_name_table *classes, cp_error *error)
{
    cp_buffer text = {0};
    cp_status status = cp_read_text(path, 4 * CP_MIB, &text, error);
    if (status == CP_OK)
        status = add_lines(path, &text, classes, error);
    cp_buffer_free(&text);
    return status;
}

cp_status cp_class_list_copy(const char *const *names, cp_name_table *classes, cp_error *error)
{
    for (; *names; names++)
        CP_TRY(add_class(classes, *names, "classes", error));
    return require_some(classes, "classes", error);
}
