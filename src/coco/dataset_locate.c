/* Part of the second stage: finding each image's file, even by a path from another computer. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "coco/dataset_draft.h"
#include "coco/file_index.h"
#include "coco/folder.h"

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

typedef struct {
    const char *folder;
    cp_file_index files;      /* of the folder */
    cp_name_table file_names; /* of the records */
    cp_owner_table users;     /* file names by the file that they lead to */
    size_t *guesses;          /* for each image, in the dataset's text */
} search;

static bool index_file(void *context, const char *relative)
{
    search *s = context;
    return cp_file_index_add(&s->files, relative) != CP_NO_NAME;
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

/* A PNG or TIFF with the stem of a lost photo is often its label image: grey, or in a folder of its own. */
static bool may_be_label_image(const char *path, const char *relative, const char *name)
{
    cp_image_info info;
    if (cp_image_probe(path, &info, NULL) != CP_OK ||
        (info.format != CP_FORMAT_PNG && info.format != CP_FORMAT_TIFF))
        return false;
    cp_path stated_folder = cp_path_folder(cp_portable_name(name).text), folder = cp_path_folder(relative);
    bool elsewhere =
        strchr(relative, '/') && strcmp(cp_path_name(folder.text), cp_path_name(stated_folder.text)) != 0;
    return elsewhere || (info.indexed && cp_name_forms_of(name).ending == cp_name_forms_of(".jpg").ending);
}

/* `guess` is empty if there is none. False if memory runs out. */
static bool guess_file(search *s, const char *name, cp_path *guess)
{
    *guess = find_by_ending(s->folder, name, 2);
    if (*guess->text)
        return true;
    cp_file_match match;
    if (!cp_file_index_find(&s->files, name, &match))
        return false;
    if (match.path == CP_NO_NAME || match.difference == CP_OTHER_FORMAT)
        *guess = find_converted(s->folder, name);
    if (match.path == CP_NO_NAME || *guess->text)
        return true;
    const char *relative = cp_name_text(&s->files.paths, match.path);
    cp_path path = cp_path_join(s->folder, relative);
    if (cp_is_file(path.text) &&
        !(match.difference == CP_OTHER_FORMAT && may_be_label_image(path.text, relative, name)))
        *guess = path;
    return true;
}

static bool guess_all(cp_draft *draft, search *s)
{
    cp_dataset *dataset = draft->dataset;
    for (size_t i = 0; i < dataset->image_count; i++) {
        const cp_image *image = &dataset->images[i];
        if (image->usable && !image->path) {
            cp_path guess;
            if (!guess_file(s, cp_dataset_text(dataset, image->name), &guess))
                return false;
            s->guesses[i] = cp_draft_keep_text(draft, guess.text);
        }
        const char *path = cp_dataset_text(dataset, image->path ? image->path : s->guesses[i]);
        if (*path && !cp_owner_claim(&s->users, cp_identify_file(path).text,
                                     cp_name_add(&s->file_names, cp_dataset_text(dataset, image->name))))
            return false;
    }
    return true;
}

static void skip_lost(cp_draft *draft, cp_image *image)
{
    const cp_dataset *dataset = draft->dataset;
    const char *id = cp_dataset_text(dataset, image->id);
    cp_path path = cp_path_join(dataset->image_folder.text, cp_dataset_text(dataset, image->name));
    image->usable = false;
    if (cp_path_exists(path.text) && !*cp_identify_file(path.text).text)
        CP_DRAFT_ADVISE(draft, problems, CP_PROBLEM_MISSING_IMAGE, "restore that file, or remove the link",
                        "image %s: %s is a link to a file that is not found, so it is skipped%s", id,
                        path.text, dataset->is_folder ? "" : " with its annotations");
    else
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_MISSING_IMAGE,
                         "image %s: %s is not found, so it is skipped with its annotations", id, path.text);
}

/* A guess stands unless a record with another name leads to the same file. */
static void accept_guess(cp_draft *draft, const search *s, cp_image *image, size_t guess)
{
    const cp_dataset *dataset = draft->dataset;
    const char *id = cp_dataset_text(dataset, image->id), *name = cp_dataset_text(dataset, image->name),
               *path = cp_dataset_text(dataset, guess);
    if (!*path || cp_sole_owner(&s->users, cp_identify_file(path).text) == CP_NO_NAME) {
        skip_lost(draft, image);
        return;
    }
    image->path = guess;
    CP_DRAFT_PROBLEM(draft, CP_PROBLEM_MOVED_IMAGE, "image %s: %s is not found, so %s is used", id, name,
                     path);
}

static cp_status relocate_lost(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const char *folder = dataset->image_folder.text;
    search s = {.folder = folder, .guesses = cp_alloc(dataset->image_count, sizeof(size_t))};
    cp_status status = cp_is_folder(folder) ? cp_list_files(folder, index_file, &s, error) : CP_OK;
    if (status == CP_OK && !(s.guesses && guess_all(draft, &s)))
        status = cp_fail_memory(error, "image names");
    for (size_t i = 0; i < dataset->image_count && status == CP_OK; i++)
        if (dataset->images[i].usable && !dataset->images[i].path)
            accept_guess(draft, &s, &dataset->images[i], s.guesses[i]);
    cp_file_index_free(&s.files);
    cp_owner_table_free(&s.users);
    cp_name_table_free(&s.file_names);
    free(s.guesses);
    return status;
}

cp_status cp_draft_locate_images(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    const char *given = draft->request->images;
    if (dataset->is_imported || draft->request->in_memory) /* its reader has found them */
        return CP_OK;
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
        else if (dataset->is_folder)
            skip_lost(draft, image);
        any_lost |= image->usable && !path.text[0];
    }
    return any_lost ? relocate_lost(draft, error) : CP_OK;
}
