#include "coco/file_name.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/fold.h"
#include "base/name_table.h"
#include "base/numbers.h"
#include "base/text.h"

#define DIGITS "0123456789"

cp_path cp_portable_name(const char *name)
{
    cp_path path = {""};
    char *to = path.text;
    for (const unsigned char *c = (const unsigned char *)name; *c;) {
        size_t length = *c >= 0x80 ? cp_utf8_length(c) : 1;
        long character = length ? *c : cp_windows_character(*c);
        if (character < 0 || to + 4 >= path.text + sizeof path.text)
            return (cp_path){""};
        if (*c == '\\')
            *to++ = '/';
        else
            to = length ? mempcpy(to, c, length) : cp_put_utf8(to, character);
        c += CP_MAX(length, 1);
    }
    return path;
}

/* The usual ending of the format that `ending` names, or NULL. */
static const char *usual_ending(const char *ending)
{
    static const char *const endings[][2] = {
        {"jpg", "jpg"},   {"jpeg", "jpg"}, {"jpe", "jpg"},  {"jfif", "jpg"},  {"mpo", "jpg"},
        {"png", "png"},   {"tif", "tif"},  {"tiff", "tif"}, {"bmp", "bmp"},   {"webp", "webp"},
        {"gif", "gif"},   {"jp2", "jp2"},  {"jxl", "jxl"},  {"heic", "heic"}, {"heif", "heic"},
        {"avif", "avif"}, {"dcm", "dcm"},  {"pgm", "pgm"},  {"ppm", "ppm"}};
    for (size_t i = 0; i < CP_COUNT(endings); i++)
        if (strcasecmp(ending, endings[i][0]) == 0)
            return endings[i][1];
    return NULL;
}

bool cp_has_image_ending(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && usual_ending(dot + 1);
}

static void undo_url_escapes(char *text)
{
    char *to = text;
    for (; *text; to++, text++) {
        *to = *text;
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *to = (char)strtol((char[]){text[1], text[2], 0}, NULL, 16);
            text += 2;
        }
    }
    *to = 0;
}

/* The file's own name within a path or an address. */
static cp_path last_component(const char *path)
{
    const char *local_file = strstr(path, "/?d="); /* Label Studio's /data/local-files/?d=PATH */
    cp_path whole = cp_path_join("", local_file ? local_file + 4 : path);
    if (strstr(whole.text, "://"))
        whole.text[strcspn(whole.text, "?")] = 0;
    undo_url_escapes(whole.text);
    return cp_path_join("", cp_path_name(cp_portable_name(whole.text).text));
}

/* Label Studio puts eight hexadecimal digits and "-" or "__" before a name. 0 if there are none. */
static size_t prefix_length(const char *name)
{
    if (strspn(name, DIGITS "abcdef") != 8)
        return 0;
    return name[8] == '-' ? 9 : strncmp(name + 8, "__", 2) == 0 ? 10 : 0;
}

static bool starts_like_a_date(const char *name)
{
    return (strncmp(name, "19", 2) == 0 || strncmp(name, "20", 2) == 0) && name[4] <= '1' && name[6] <= '3';
}

/* Cuts an ending that follows the last `separator`, and returns its usual form; or NULL. */
static const char *cut_ending(char *name, char separator)
{
    char *last = strrchr(name, separator);
    const char *ending = last ? usual_ending(last + 1) : NULL;
    if (ending)
        *last = 0;
    return ending;
}

/* Roboflow turns NAME.png into NAME_png.rf.HASH.jpg. Returns the ending that the name had before. */
static const char *cut_roboflow_tag(char *stem, const char *ending)
{
    char *dot = strrchr(stem, '.');
    if (!dot || dot - stem < 3 || strncmp(dot - 3, ".rf", 3) != 0 ||
        dot[1 + strspn(dot + 1, DIGITS "abcdefghijklmnopqrstuvwxyz")])
        return ending;
    dot[-3] = 0;
    const char *earlier = cut_ending(stem, '_');
    return earlier ? earlier : ending;
}

static uint64_t hash_without_spaces(const char *name)
{
    cp_path kept;
    char *to = kept.text;
    for (; *name; name++)
        if (*name != ' ')
            *to++ = *name;
    *to = 0;
    return cp_hash_text(CP_HASH_START, kept.text);
}

/* Punctuation between two numbers can leave a trace, since tile_1_11 is not tile_11_1. */
static uint64_t hash_without_punctuation(const char *stem, bool trace)
{
    cp_path kept;
    char *to = kept.text;
    bool after_gap = false;
    for (const char *c = stem; *c; c++) {
        bool is_digit = *c >= '0' && *c <= '9';
        bool is_gap = !is_digit && !(*c >= 'a' && *c <= 'z') && (unsigned char)*c < 0x80;
        if (trace && is_digit && after_gap && to > kept.text && strchr(DIGITS, to[-1]))
            *to++ = '_';
        if (!is_gap)
            *to++ = *c;
        after_gap = is_gap;
    }
    *to = 0;
    return cp_hash_text(CP_HASH_START, *kept.text ? kept.text : stem);
}

static uint64_t hash_ending(const char *ending)
{
    return ending ? cp_hash_text(CP_HASH_START, ending) : 0;
}

cp_name_forms cp_name_forms_of(const char *path)
{
    cp_path folded = last_component(path);
    cp_fold_text(folded.text);
    char *name = folded.text + strspn(folded.text, " ");
    for (char *end = name + strlen(name); end > name && end[-1] == ' ';)
        *--end = 0;
    bool digits_alone = strspn(name, DIGITS) == 8; /* these may as well count frames */
    if (!digits_alone)
        name += prefix_length(name);
    cp_name_forms forms = {.letters = hash_without_spaces(name)};

    const char *ending = cut_ending(name, '.');
    if (ending)
        cut_ending(name, '.'); /* as in a.png.jpg */
    forms.stem = hash_without_punctuation(name, true);
    forms.ending = hash_ending(ending);

    if (digits_alone && !starts_like_a_date(name))
        name += prefix_length(name);
    forms.untagged_ending = hash_ending(cut_roboflow_tag(name, ending));
    forms.untagged_stem = hash_without_punctuation(name, true);
    forms.family = hash_without_punctuation(name, false);
    return forms;
}
