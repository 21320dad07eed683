#include "coco/references.h"

#include <stdlib.h>

#include "base/memory.h"
#include "coco/class_list.h"
#include "coco/file_index.h"

uint32_t cp_references_add(cp_references *references, const char *id, const char *name)
{
    cp_buffer *key = &references->key;
    cp_buffer_cut(key, 0);
    cp_buffer_text(key, id);
    cp_buffer_text(key, "\xff"); /* which UTF-8 never holds */
    cp_buffer_text(key, name);
    size_t known = references->pairs.count;
    uint32_t number = key->failed ? CP_NO_NAME : cp_name_add(&references->pairs, key->data);
    if (number != known)
        return number;
    cp_reference added = {.id = cp_name_add(&references->texts, id), .target = CP_NO_NAME};
    added.name = cp_name_add(&references->texts, name);
    if (added.id == CP_NO_NAME || added.name == CP_NO_NAME ||
        !CP_GROW(references->items, references->capacity, known + 1))
        return CP_NO_NAME;
    references->items[number] = added;
    return number;
}

void cp_references_free(cp_references *references)
{
    free(references->items);
    cp_name_table_free(&references->pairs);
    cp_name_table_free(&references->texts);
    cp_buffer_free(&references->key);
}

static const char *name_of(const cp_references *references, const cp_reference *reference)
{
    return cp_name_text(&references->texts, reference->name);
}

static void resolve_by_id(const cp_references *references, cp_reference *reference, const cp_name_table *ids,
                          const char *fault)
{
    reference->subject = cp_name_text(&references->texts, reference->id);
    reference->target = cp_name_find(ids, reference->subject);
    reference->fault = fault;
}

static void refuse_name(const cp_references *references, cp_reference *reference, const char *fault)
{
    reference->target = CP_NO_NAME;
    reference->subject = name_of(references, reference);
    reference->fault = fault;
}

/* ---- Images ---- */

/* One of the truth's files, and the name among the detections' that is nearest to it. */
typedef struct {
    uint32_t image, nearest; /* the second is CP_NO_NAME if several are as near */
    cp_name_difference difference;
} truth_file;

typedef struct {
    cp_file_index index;
    truth_file *files;      /* by their numbers in the index */
    uint32_t *file_of;      /* for each of the truth's images */
    cp_file_match *matches; /* for each reference */
} image_search;

static bool index_truth(image_search *s, const cp_truth *truth)
{
    for (uint32_t image = 0; image < truth->image_ids.count; image++) {
        const char *name = cp_truth_text(truth, truth->images[image].name);
        size_t known = s->index.paths.count;
        s->file_of[image] = *name ? cp_file_index_add(&s->index, cp_portable_name(name).text) : CP_NO_NAME;
        if (*name && s->file_of[image] == CP_NO_NAME)
            return false;
        if (s->file_of[image] == known)
            s->files[known] = (truth_file){.image = image, .difference = CP_UNRELATED};
    }
    return true;
}

/* An id has the last word only where a name is lacking on either side. */
static bool goes_by_name(const image_search *s, const char *name, uint32_t image_by_id)
{
    return *name && s->index.paths.count &&
           (image_by_id == CP_NO_NAME || s->file_of[image_by_id] != CP_NO_NAME);
}

static bool match_names(image_search *s, const cp_references *references)
{
    for (size_t i = 0; i < references->pairs.count; i++) {
        const cp_reference *reference = &references->items[i];
        cp_file_match *match = &s->matches[i];
        *match = (cp_file_match){.path = CP_NO_NAME, .difference = CP_UNRELATED};
        const char *name = name_of(references, reference);
        if (*name && !cp_file_index_find(&s->index, name, match))
            return false;
        if (match->path == CP_NO_NAME)
            continue;
        truth_file *file = &s->files[match->path];
        if (match->difference < file->difference) {
            file->nearest = reference->name;
            file->difference = match->difference;
        } else if (match->difference == file->difference && file->nearest != reference->name) {
            file->nearest = CP_NO_NAME;
        }
    }
    return true;
}

/* Where the truth has a file twice, the id may say which is meant. */
static void choose_image(const image_search *s, const cp_references *references, cp_reference *reference,
                         cp_file_match match)
{
    if (match.path == CP_NO_NAME && match.difference != CP_UNRELATED)
        refuse_name(references, reference, "several of the dataset's images could be ");
    else if (match.path == CP_NO_NAME)
        refuse_name(references, reference, "the dataset has no image named ");
    else if (s->files[match.path].nearest != reference->name)
        refuse_name(references, reference, "other results name the image that is nearest to ");
    else if (reference->target == CP_NO_NAME || s->file_of[reference->target] != match.path)
        reference->target = s->files[match.path].image;
}

static void choose_images(const image_search *s, cp_references *references, const char *path,
                          const cp_listener *listener)
{
    size_t guesses = 0, example = 0;
    for (size_t i = 0; i < references->pairs.count; i++) {
        cp_reference *reference = &references->items[i];
        if (s->matches[i].path == CP_NO_NAME &&
            !goes_by_name(s, name_of(references, reference), reference->target))
            continue;
        choose_image(s, references, reference, s->matches[i]);
        if (reference->target != CP_NO_NAME && s->matches[i].difference > CP_SHORTER_PATH && !guesses++)
            example = i;
    }
    if (guesses)
        cp_warn(
            listener->warn, listener->warn_user,
            "%s: %zu of its file names are not the dataset's, so the nearest are taken, such as %s for %s; "
            "predict on the annotation file to have its names",
            path, guesses, cp_name_text(&s->index.paths, s->matches[example].path),
            name_of(references, &references->items[example]));
}

bool cp_resolve_images(cp_references *references, const cp_truth *truth, const char *path,
                       const cp_listener *listener)
{
    bool any_named = false;
    for (size_t i = 0; i < references->pairs.count; i++) {
        resolve_by_id(references, &references->items[i], &truth->image_ids, "the dataset has no image ");
        any_named |= *name_of(references, &references->items[i]) != 0;
    }
    if (!any_named)
        return true;
    image_search s = {.files = cp_alloc(truth->image_ids.count, sizeof *s.files),
                      .file_of = cp_alloc(truth->image_ids.count, sizeof *s.file_of),
                      .matches = cp_alloc(references->pairs.count, sizeof *s.matches)};
    bool matched = s.files && s.file_of && s.matches && index_truth(&s, truth) && match_names(&s, references);
    if (matched)
        choose_images(&s, references, path, listener);
    cp_file_index_free(&s.index);
    free(s.files);
    free(s.file_of);
    free(s.matches);
    return matched;
}

/* ---- Categories ---- */

/* Among categories that share the name and have the same claim to it, the id says which is meant. */
static uint32_t category_named(const cp_truth *truth, const char *name, uint32_t by_id)
{
    uint32_t found = CP_NO_NAME;
    int highest = -1;
    for (uint32_t number = 0; number < truth->category_ids.count; number++) {
        const cp_truth_category *category = &truth->categories[number];
        if (!cp_same_class_name(cp_truth_text(truth, category->name), name))
            continue;
        int claim = cp_category_claim(cp_name_text(&truth->category_ids, number), category->used);
        if (claim > highest || (claim == highest && number == by_id)) {
            found = number;
            highest = claim;
        }
    }
    return found;
}

void cp_resolve_categories(cp_references *references, const cp_truth *truth)
{
    for (size_t i = 0; i < references->pairs.count; i++) {
        cp_reference *reference = &references->items[i];
        resolve_by_id(references, reference, &truth->category_ids, "the dataset has no category ");
        const char *name = name_of(references, reference);
        if (!cp_trim_class_name(name).length)
            continue;
        uint32_t by_id = reference->target, by_name = category_named(truth, name, by_id);
        if (by_name != CP_NO_NAME)
            reference->target = by_name;
        else if (by_id == CP_NO_NAME || *cp_truth_text(truth, truth->categories[by_id].name))
            refuse_name(references, reference, "the dataset has no class named ");
    }
}
