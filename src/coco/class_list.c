#include "coco/class_list.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"

/* Spreadsheets leave no-break spaces, and Chinese and Japanese keyboards wide ones. */
static const char *const spaces[] = {" ", "\t", "\r", "\n", "\xc2\xa0", "\xe3\x80\x80"};

static bool trim_once(cp_span *name, const char *space)
{
    size_t length = strlen(space);
    if (name->length < length)
        return false;
    bool leads = memcmp(name->start, space, length) == 0;
    if (!leads && memcmp(name->start + name->length - length, space, length) != 0)
        return false;
    name->start += leads ? length : 0;
    name->length -= length;
    return true;
}

cp_span cp_trim_class_name(const char *name)
{
    cp_span trimmed = {.start = name, .length = strlen(name)};
    for (size_t i = 0; i < CP_COUNT(spaces);)
        i = trim_once(&trimmed, spaces[i]) ? 0 : i + 1;
    return trimmed;
}

bool cp_same_class_name(const char *a, const char *b)
{
    cp_span first = cp_trim_class_name(a), second = cp_trim_class_name(b);
    return first.length == second.length && memcmp(first.start, second.start, first.length) == 0;
}

int cp_category_claim(const char *id, bool used)
{
    return used ? 2 : strcmp(id, "0") != 0;
}

static cp_status add_class(cp_name_table *classes, const char *name, const char *source, cp_error *error)
{
    size_t known = classes->count;
    cp_span trimmed = cp_trim_class_name(name);
    cp_buffer text = {0};
    cp_buffer_add(&text, trimmed.start, trimmed.length);
    uint32_t label = text.failed ? CP_NO_NAME : cp_name_add(classes, cp_buffer_string(&text));
    cp_buffer_free(&text);
    if (label == CP_NO_NAME)
        return cp_fail_memory(error, source);
    if (label < known)
        return cp_fail(error, CP_ERROR_DATA, "%s: \"%s\" is listed twice; remove one", source,
                       cp_name_text(classes, label));
    return CP_OK;
}

static cp_status require_some(const cp_name_table *classes, const char *source, cp_error *error)
{
    if (!classes->count)
        return cp_fail(error, CP_ERROR_DATA, "%s: no class is named; name some, or leave the list out",
                       source);
    return CP_OK;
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
        const char *name = strsep(&rest, "\r\n");
        if (cp_trim_class_name(name).length)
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
