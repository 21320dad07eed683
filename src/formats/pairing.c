#include "formats/pairing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "coco/file_index.h"
#include "coco/folder.h"

bool cp_has_ending(const char *path, const char *ending)
{
    size_t length = strlen(path), wanted = strlen(ending);
    return length >= wanted && strcasecmp(path + length - wanted, ending) == 0;
}

bool cp_folder_has(cp_folder *folder, const char *start, bool (*is_candidate)(const char *path),
                   bool (*matches)(const char *path, bool *out_of_memory))
{
    enum { MOST_TRIED = 64 }; /* a plain folder may have a sidecar file for every image */
    for (uint32_t i = 0, tried = 0; i < folder->files.count && tried < MOST_TRIED; i++) {
        const char *name = cp_name_text(&folder->files, i);
        if (strncmp(name, start, strlen(start)) != 0 || !is_candidate(name))
            continue;
        if (!matches || matches(cp_path_join(folder->path.text, name).text, &folder->out_of_memory))
            return true;
        tried++;
    }
    return false;
}

/* A label file goes by its path without the ending, then by its stem in any folder, and then by that in any
 * case and spelling. */
typedef enum { BY_PATH, BY_STEM, BY_LETTERS, WAYS } way;

typedef struct {
    cp_import *import;
    const cp_pairing *pairing;
    cp_name_table labels;        /* relative paths */
    cp_owner_table owners[WAYS]; /* numbers in the import's `images` */
} search;

static cp_path without_ending(const char *path)
{
    cp_path rest = cp_path_join("", path);
    char *dot = strrchr(rest.text, '.');
    if (dot && !strchr(dot, '/'))
        *dot = 0;
    return rest;
}

static cp_path key_of(const char *stem_path, way how)
{
    cp_path key = cp_path_join("", how == BY_PATH ? stem_path : cp_path_name(stem_path));
    if (how == BY_LETTERS)
        snprintf(key.text, sizeof key.text, "%" PRIx64, cp_name_forms_of(stem_path).letters);
    return key;
}

static bool is_wanted(const cp_pairing *pairing, const char *relative)
{
    return !pairing->stems || cp_name_find(pairing->stems, cp_path_stem(relative).text) != CP_NO_NAME;
}

static bool on_image(void *context, const char *relative)
{
    search *s = context;
    cp_path path = cp_path_join(s->pairing->images, relative);
    if (!cp_has_image_ending(relative) || cp_is_label_image(s->pairing->images, relative) ||
        !is_wanted(s->pairing, relative))
        return true;
    uint32_t number = cp_name_add(&s->import->images, path.text);

    /* The labels of a.ome.tif may be a.ome.tif.xml, a.ome.xml or a.xml, and those of a_img.tif a_masks.tif.
     */
    cp_path stem = without_ending(relative), plain = stem;
    if (cp_has_ending(stem.text, ".ome") || (s->pairing->suffixes && cp_has_ending(stem.text, "_img")))
        plain.text[strlen(plain.text) - 4] = 0;
    const char *const forms[] = {relative, stem.text, plain.text};
    for (size_t i = 0; i < CP_COUNT(forms); i++)
        for (way how = 0; how < WAYS; how++)
            if (!cp_owner_claim(&s->owners[how], key_of(forms[i], how).text, number))
                return false;
    return true;
}

static bool on_label(void *context, const char *relative)
{
    search *s = context;
    if (!s->pairing->is_label(cp_path_join(s->pairing->labels, relative).text) ||
        !is_wanted(s->pairing, relative))
        return true;
    return cp_name_add(&s->labels, relative) != CP_NO_NAME;
}

static uint32_t find_image(const search *s, const char *label, way how)
{
    cp_path stem = without_ending(label);
    uint32_t image = cp_sole_owner(&s->owners[how], key_of(stem.text, how).text);
    for (const char *const *suffix = s->pairing->suffixes; suffix && *suffix && image == CP_NO_NAME;
         suffix++) {
        if (!cp_has_ending(stem.text, *suffix))
            continue;
        cp_path bare = stem;
        bare.text[strlen(bare.text) - strlen(*suffix)] = 0;
        image = cp_sole_owner(&s->owners[how], key_of(bare.text, how).text);
    }
    return image;
}

static bool add_items(const search *s, const char *label_folder)
{
    cp_import *import = s->import;
    bool *taken = cp_alloc(import->images.count, sizeof *taken);
    uint32_t *image_of = cp_alloc(s->labels.count, sizeof *image_of);
    bool stored = taken && image_of;
    for (way how = 0; stored && how < WAYS; how++) {
        for (uint32_t i = 0; i < s->labels.count; i++) {
            if (how != BY_PATH && image_of[i] != CP_NO_NAME)
                continue;
            image_of[i] = find_image(s, cp_name_text(&s->labels, i), how);
            if (how != BY_PATH && image_of[i] != CP_NO_NAME && taken[image_of[i]])
                image_of[i] = CP_NO_NAME;
            if (image_of[i] != CP_NO_NAME)
                taken[image_of[i]] = true;
        }
    }
    for (uint32_t i = 0; stored && i < s->labels.count; i++) {
        const char *image = image_of[i] == CP_NO_NAME ? NULL : cp_name_text(&import->images, image_of[i]);
        stored =
            cp_import_add_item(import, cp_path_join(label_folder, cp_name_text(&s->labels, i)).text, image);
    }
    free(taken);
    free(image_of);
    return stored;
}

static cp_status pair(search *s, cp_error *error)
{
    const char *labels = s->pairing->labels;
    CP_TRY(cp_list_files(s->pairing->images, on_image, s, error));
    if (cp_is_folder(labels))
        CP_TRY(cp_list_files(labels, on_label, s, error));
    if (!cp_is_file(labels))
        return add_items(s, labels) ? CP_OK : cp_fail_memory(error, "the list of files");
    bool stored = cp_name_add(&s->labels, cp_path_name(labels)) != CP_NO_NAME &&
                  add_items(s, cp_path_folder(labels).text);

    /* The other images are not this file's concern. */
    cp_name_table_free(&s->import->images);
    return stored ? CP_OK : cp_fail_memory(error, "the list of files");
}

cp_status cp_pair_files(cp_import *import, const cp_pairing *pairing, cp_error *error)
{
    search s = {.import = import, .pairing = pairing};
    cp_status status = pair(&s, error);
    cp_name_table_free(&s.labels);
    for (way how = 0; how < WAYS; how++)
        cp_owner_table_free(&s.owners[how]);
    return status;
}

cp_status cp_pair_folders(cp_import *import, const char *label_folder, cp_pairing pairing, cp_error *error)
{
    const char *given = import->draft->request->images;
    cp_path images = given ? cp_path_join("", given) : cp_path_join(import->source, "images");
    cp_path labels = cp_path_join(import->source, label_folder);
    if (!cp_is_folder(labels.text) || !cp_is_folder(images.text))
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: in the format %s, a folder needs images/ and %s/; name the one that has them",
                       import->source, import->format->name, label_folder);
    cp_path split;
    CP_TRY(cp_choose_split(import->splits, labels.text, "", &split, error));
    if (*split.text) {
        labels = split;
        split = cp_find_split(images.text, import->splits->wanted, "");
        images = *split.text ? split : images;
    }
    import->draft->dataset->image_folder = images;
    pairing.images = images.text;
    pairing.labels = labels.text;
    return cp_pair_files(import, &pairing, error);
}

static cp_path find_image_folder(const char *folder)
{
    static const char *const places[] = {"JPEGImages", "images"};
    for (size_t i = 0; i < CP_COUNT(places); i++) {
        cp_path place = cp_path_join(folder, places[i]);
        if (cp_is_folder(place.text))
            return place;
    }
    cp_path beside = cp_path_join(folder, "../JPEGImages"); /* of VOC's Annotations */
    return cp_is_folder(beside.text) ? beside : cp_path_join("", folder);
}

cp_status cp_pair_loose_files(cp_import *import, cp_pairing pairing, cp_error *error)
{
    const char *source = import->source, *given = import->draft->request->images;
    cp_path *images = &import->draft->dataset->image_folder;
    *images = given ? cp_path_join("", given)
                    : find_image_folder(cp_is_folder(source) ? source : cp_path_folder(source).text);
    pairing.images = images->text;
    pairing.labels = source;
    return cp_pair_files(import, &pairing, error);
}
