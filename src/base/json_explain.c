/* Says what is wrong with text that the cursor could not walk. */
#include "base/json_cursor.h"

#include <strings.h>

#include "base/numbers.h"

#define SPACES " \t\r\n"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz_0123456789"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool looks_like_python(const char *text)
{
    static const char *const starts[] = {"'",    "(",      "dict(",   "True", "False",
                                         "None", "_base_", "import ", "from "};
    for (size_t i = 0; i < CP_COUNT(starts); i++)
        if (starts_with(text, starts[i]))
            return true;
    const char *after_name = text + strspn(text, NAME_LETTERS);
    return after_name[strspn(after_name, " ")] == '=';
}

static const char *guess_cause(const char *text, const char *fault)
{
    const char *before = fault;
    while (before > text && strchr(SPACES, before[-1]))
        before--;
    if ((*fault == ']' || *fault == '}') && before > text && before[-1] == ',')
        return "JSON allows no trailing comma, so remove it";
    if (*fault == '{' && before > text && before[-1] == '}')
        return "JSON holds one value, with commas between objects, so JSON Lines and joined files need "
               "converting";
    if (*fault == '#' || *fault == '/')
        return "JSON allows no comments, so remove it";
    if (starts_with(fault, "\xe2\x80\x9c") || starts_with(fault, "\xe2\x80\x9d"))
        return "JSON needs straight quotes, so replace the curly ones";
    if (looks_like_python(fault))
        return "this looks like Python, and JSON needs {\"name\": value}, [lists], true, false and null";
    return "mend it there, or export the file again";
}

/* Skips white space, and the comments that Python and YAML files open with. */
static const char *first_statement(const char *text)
{
    text += starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    for (text += strspn(text, SPACES); *text == '#' || starts_with(text, "//"); text += strspn(text, SPACES))
        text += strcspn(text, "\n");
    return text;
}

static const char *name_binary_format(const char *text)
{
    if (starts_with(text, "\xff\xd8\xff") || starts_with(text, "\x89PNG"))
        return "an image; name the JSON file instead";
    if (*text == '\x80' && text[1] >= 2 && text[1] <= 5)
        return "a Python pickle, as MMDetection's --out and PyTorch write; write it as JSON instead";
    return "binary data; is this the right file?";
}

static const char *name_markup(const char *start)
{
    if (strncasecmp(start, "<!doctype html", 14) == 0 || strncasecmp(start, "<html", 5) == 0)
        return "a web page (HTML), as a failed download leaves; download the file itself";
    if (strstr(start, "<annotation>") || strstr(start, "<annotation "))
        return "XML, in Pascal VOC's format; name the folder that holds such files and their images";
    return "XML; export it as JSON, which for labels means COCO JSON";
}

/* The kind of file and the remedy, if it does not begin as JSON does; otherwise NULL. */
static const char *name_other_format(const char *text, const char *end)
{
    const char *start = first_statement(text);
    if (start == end || (*start && strchr("{[\"/", *start)))
        return NULL;
    size_t line = strcspn(start, "\r\n");
    for (const char *c = text; c < end && c - text < 64; c++)
        if ((unsigned char)*c < ' ' && (!*c || !strchr(SPACES, *c)))
            return name_binary_format(text);
    if (*start == '<')
        return name_markup(start);
    if (starts_with(start, "version https://git-lfs"))
        return "a Git LFS pointer; `git lfs pull` fetches the file itself";
    if (looks_like_python(start))
        return "Python; write it as JSON, which `python -m cocoprep import-config` does for MMDetection's "
               "configs";
    if (starts_with(start, "---") || starts_with(start, "- ") || start[strspn(start, NAME_LETTERS)] == ':')
        return "YAML; write a config as JSON, and give a YOLO dataset's file the ending .yaml";
    if (strspn(start, "0123456789.e- ") == line && memchr(start, ' ', line))
        return "rows of numbers, like YOLO's labels; name their data.yaml, or the folder that holds images/";
    if (strcspn(start, ",;\t") < line)
        return "a table, such as CSV; convert it to JSON, which for labels means COCO JSON";
    return "other text, without the { or [ that JSON opens with; is this the right file?";
}

cp_status cp_json_explain(const cp_json *json, const char *text, const char *end, cp_text_position position,
                          const char *name, cp_error *error)
{
    const char *format = position.line == 1 && position.column == 1 ? name_other_format(text, end) : NULL;
    if (format)
        return cp_fail(error, CP_ERROR_DATA, "%s: not JSON, but %s", name, format);
    const char *fault = json->fault_at;
    cp_text_advance(&position, text, fault);
    if (fault == end)
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: line %zu, column %zu: broken JSON: it ends where %s should follow; the file is "
                       "empty or cut short, so copy or export it again",
                       name, position.line, position.column, json->expected);
    int shown = (int)CP_MIN(strcspn(fault, "\r\n"), 20);
    return cp_fail(error, CP_ERROR_DATA,
                   "%s: line %zu, column %zu: broken JSON: expected %s, found '%.*s'; %s", name,
                   position.line, position.column, json->expected, shown, fault, guess_cause(text, fault));
}
