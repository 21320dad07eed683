/* Part of the second stage: finding each image's file, even by a path from another computer. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "base/text.h"
#include "coco/dataset_draft.h"

cp_path cp_portable_name(const char *name)
{
    cp_path path = {""};
    char *to = path.text;
    for (const unsigned char *c = (const unsigned char *)name; *c;) {
        size_t length = *c >= 0x80 ? cp_utf8_length(c) : 1;
        if (to + 4 >= path.text + sizeof path.text)
            return (cp_path){""};
        if (*c == '\\')
            *to++ = '/';
        else
            to = length ? mempcpy(to, c, length) : cp_put_utf8(to, cp_windows_character(*c));
        c += CP_MAX(length, 1);
    }
    return path;
}

/* Empty if there is no such file. */
static cp_path find_file(const char *folder, const char *name)
{
    cp_path path = cp_path_join(folder, name);
    if (cp_is_file(path.text))
        return path;
    for (char *c = path.text; (c = strchr(c, '\\'));)
        *c = '/';
    if (!cp_is_file(path.text))
        path = cp_path_join(folder, cp_portable_name(name).text);
    return cp_is_file(path.text) ? path : (cp_path){""};
}

/* The file at the longest end of the path, of at least `parts` components. */
static cp_path find_by_ending(const char *folder, const char *name, int parts)
{
    cp_path portable = cp_portable_name(name);
    for (const char *rest = portable.text; (rest = strchr(rest, '/'));) {
        rest += strspn(rest, "/");
        cp_path path = cp_path_join(folder, rest);
        if ((parts < 2 || strchr(rest, '/')) && cp_is_file(path.text))
            return path;
    }
    return (cp_path){""};
}

/* Of the usual places beside the annotation file, the one that holds most of a sample of its images. */
static cp_path guess_folder(const cp_dataset *dataset)
{
    enum { SAMPLE = 16 };
    cp_path beside = cp_path_folder(dataset->path.text), stem = cp_path_stem(dataset->path.text);
    const char *underscore = strrchr(stem.text, '_'), *split = underscore ? underscore + 1 : stem.text;
    /* Pairs of a folder and a subfolder: instances_train2017.json goes with ../train2017. */
    const char *places[][2] = {{"images", ""},     {"", ""},          {"", split},          {"images", split},
                               {"..", split},      {"../images", ""}, {"../images", split}, {"data", ""},
                               {"JPEGImages", ""}, {"..", ""}};
    cp_path best = cp_path_join(beside.text, "images");
    if (!cp_is_folder(best.text))
        best = beside;
    size_t most = 0, step = dataset->image_count / SAMPLE + 1;
    for (size_t p = 0; p < CP_COUNT(places); p++) {
        cp_path folder = cp_path_join(cp_path_join(beside.text, places[p][0]).text, places[p][1]);
        size_t score = 0; /* one file at its own path outweighs any number at an ending */
        for (size_t i = 0; i < dataset->image_count; i += step) {
            const char *name = cp_dataset_text(dataset, dataset->images[i].name);
            score += *find_file(folder.text, name).text ? SAMPLE + 1
                                                        : *find_by_ending(folder.text, name, 1).text != 0;
        }
        if (score > most) {
            most = score;
            best = folder;
        }
    }
    return best;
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

/* A file's name without what copying changes: case, spaces, URL escapes, Label Studio's prefix, and accents,
 * which macOS stores apart from their letters. */
static cp_path loose_name(const char *path)
{
    static const char bare[] =
        "aaaaaa?ceeeeiiii?nooooo??uuuuy??aaaaaa?ceeeeiiii?nooooo??uuuuy?y"; /* U+C0 on */
    cp_path whole = cp_portable_name(path), name = {""};
    if (strstr(whole.text, "://"))
        whole.text[strcspn(whole.text, "?")] = 0;
    undo_url_escapes(whole.text);
    const char *last = cp_path_name(whole.text);
    if (strspn(last, "0123456789abcdef") == 8 && last[8] == '-' && strspn(last, "0123456789") < 8)
        last += 9;
    char *to = name.text;
    for (const unsigned char *c = (const unsigned char *)last; *c; c++) {
        bool pair = *c >= 0x80 && cp_utf8_length(c) == 2;
        if (*c == ' ')
            continue;
        if (pair && (*c == 0xcc || (*c == 0xc2 && c[1] == 0xa0))) /* an accent, or a no-break space */
            c++;
        else if (pair && *c == 0xc3 && bare[c[1] - 0x80] != '?')
            *to++ = bare[*++c - 0x80];
        else
            *to++ = (char)(*c >= 'A' && *c <= 'Z' ? *c | 0x20 : *c);
    }
    if (to - name.text > 5 && strcmp(to - 5, ".jpeg") == 0)
        memcpy(to - 2, "g", 2);
    return name;
}

/* Names, each with the one thing that goes by it. */
typedef struct {
    cp_name_table names;
    uint32_t *owners; /* CP_NO_NAME where there are several */
    size_t capacity;
} owner_table;

static bool claim(owner_table *table, const char *name, uint32_t owner)
{
    size_t known = table->names.count;
    uint32_t number = cp_name_add(&table->names, name);
    if (number == CP_NO_NAME || owner == CP_NO_NAME ||
        !CP_GROW(table->owners, table->capacity, (size_t)number + 1))
        return false;
    table->owners[number] = number == known || table->owners[number] == owner ? owner : CP_NO_NAME;
    return true;
}

static uint32_t sole_owner(const owner_table *table, const char *name)
{
    uint32_t number = table->owners ? cp_name_find(&table->names, name) : CP_NO_NAME;
    return number == CP_NO_NAME ? CP_NO_NAME : table->owners[number];
}

typedef struct {
    cp_name_table paths, file_names; /* of the folder's files, and of the records */
    owner_table exact, loose;        /* paths by their last component */
    owner_table users;               /* file names by the file that they lead to */
    size_t *guesses;                 /* for each image, in the dataset's text */
} search;

static bool index_file(void *context, const char *relative)
{
    search *s = context;
    uint32_t path = cp_name_add(&s->paths, relative);
    return claim(&s->exact, cp_path_name(relative), path) &&
           claim(&s->loose, loose_name(relative).text, path);
}

/* Where `mogrify -format png` leaves a file in a format that we do not read. */
static cp_path find_converted(const char *folder, const char *name)
{
    static const char *const endings[] = {".tif", ".tiff", ".bmp", ".webp"};
    cp_path converted = cp_portable_name(name);
    char *ending = strrchr(converted.text, '.');
    for (size_t i = 0; ending && i < CP_COUNT(endings); i++) {
        if (strcasecmp(ending, endings[i]) == 0) {
            memcpy(ending, ".png", sizeof ".png");
            return find_file(folder, converted.text);
        }
    }
    return (cp_path){""};
}

static cp_path guess_file(const search *s, const char *folder, const char *name)
{
    cp_path path = find_by_ending(folder, name, 2), portable = cp_portable_name(name);
    if (*path.text)
        return path;
    uint32_t match = sole_owner(&s->exact, cp_path_name(portable.text));
    if (match == CP_NO_NAME)
        match = sole_owner(&s->loose, loose_name(name).text);
    return match == CP_NO_NAME ? find_converted(folder, name)
                               : cp_path_join(folder, cp_name_text(&s->paths, match));
}

typedef struct {
    char text[40];
} file_identity;

/* The same for every spelling of a path. */
static file_identity identify(const char *path)
{
    file_identity identity = {""};
    struct stat status;
    if (stat(path, &status) == 0)
        snprintf(identity.text, sizeof identity.text, "%llx:%llx", (unsigned long long)status.st_dev,
                 (unsigned long long)status.st_ino);
    return identity;
}

static bool guess_all(cp_draft *draft, search *s)
{
    cp_dataset *dataset = draft->dataset;
    for (size_t i = 0; i < dataset->image_count; i++) {
        const cp_image *image = &dataset->images[i];
        if (image->usable && !image->path)
            s->guesses[i] = cp_draft_keep_text(
                draft, guess_file(s, dataset->image_folder.text, cp_dataset_text(dataset, image->name)).text);
        const char *path = cp_dataset_text(dataset, image->path ? image->path : s->guesses[i]);
        if (*path && !claim(&s->users, identify(path).text,
                            cp_name_add(&s->file_names, cp_dataset_text(dataset, image->name))))
            return false;
    }
    return true;
}

/* A guess stands unless a record with another name leads to the same file. */
static void settle(cp_draft *draft, const search *s, cp_image *image, size_t guess)
{
    const cp_dataset *dataset = draft->dataset;
    const char *id = cp_dataset_text(dataset, image->id), *name = cp_dataset_text(dataset, image->name),
               *path = cp_dataset_text(dataset, guess);
    image->usable = *path && sole_owner(&s->users, identify(path).text) != CP_NO_NAME;
    image->path = image->usable ? guess : 0;
    if (image->usable)
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_MOVED_IMAGE, "image %s: %s is not found, so %s is used", id, name,
                         path);
    else
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_MISSING_IMAGE,
                         "image %s: %s is not found, so it is skipped with its annotations", id,
                         cp_path_join(dataset->image_folder.text, name).text);
}

static cp_status relocate_lost(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const char *folder = dataset->image_folder.text;
    search s = {.guesses = cp_alloc(dataset->image_count, sizeof(size_t))};
    cp_status status = cp_is_folder(folder) ? cp_walk_files(folder, index_file, &s, error) : CP_OK;
    if (status == CP_OK && !(s.guesses && guess_all(draft, &s)))
        status = cp_fail_memory(error, "image names");
    for (size_t i = 0; i < dataset->image_count && status == CP_OK; i++)
        if (dataset->images[i].usable && !dataset->images[i].path)
            settle(draft, &s, &dataset->images[i], s.guesses[i]);
    owner_table *tables[] = {&s.exact, &s.loose, &s.users};
    for (size_t i = 0; i < CP_COUNT(tables); i++) {
        cp_name_table_free(&tables[i]->names);
        free(tables[i]->owners);
    }
    cp_name_table_free(&s.paths);
    cp_name_table_free(&s.file_names);
    free(s.guesses);
    return status;
}

cp_status cp_draft_locate_images(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const char *given = draft->request->images;
    if (given && !cp_is_folder(given))
        return cp_fail(error, CP_ERROR_IO,
                       "%s: no such folder; --images names the folder that holds the images", given);
    if (!dataset->is_folder)
        dataset->image_folder = given ? cp_path_join("", given) : guess_folder(dataset);
    bool any_lost = false;
    for (cp_image *image = dataset->images; image < dataset->images + dataset->image_count; image++) {
        cp_path path = find_file(dataset->image_folder.text, cp_dataset_text(dataset, image->name));
        if (path.text[0])
            image->path = cp_draft_keep_text(draft, path.text);
        any_lost |= image->usable && !path.text[0];
    }
    return any_lost ? relocate_lost(draft, error) : CP_OK;
}
