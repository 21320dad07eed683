#include "coco/file_index.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

bool cp_owner_claim(cp_owner_table *table, const char *name, uint32_t owner)
{
    size_t known = table->names.count;
    uint32_t number = cp_name_add(&table->names, name);
    if (number == CP_NO_NAME || owner == CP_NO_NAME ||
        !CP_GROW(table->owners, table->capacity, (size_t)number + 1))
        return false;
    table->owners[number] = number == known || table->owners[number] == owner ? owner : CP_NO_NAME;
    return true;
}

uint32_t cp_sole_owner(const cp_owner_table *table, const char *name)
{
    uint32_t number = table->owners ? cp_name_find(&table->names, name) : CP_NO_NAME;
    return number == CP_NO_NAME ? CP_NO_NAME : table->owners[number];
}

void cp_owner_table_free(cp_owner_table *table)
{
    cp_name_table_free(&table->names);
    free(table->owners);
}

/* NULL after the last component. */
static const char *without_first_folder(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + strspn(slash, "/") : NULL;
}

uint32_t cp_file_index_add(cp_file_index *index, const char *path)
{
    uint32_t number = cp_name_add(&index->paths, path);
    for (const char *end = path; number != CP_NO_NAME && (end = without_first_folder(end));)
        if (!cp_owner_claim(&index->ends, end, number))
            return CP_NO_NAME;
    return number;
}

void cp_file_index_free(cp_file_index *index)
{
    cp_name_table_free(&index->paths);
    cp_owner_table_free(&index->ends);
    free(index->names);
}

/* The longest end of the name that any path has decides. */
static cp_file_match find_by_end(const cp_file_index *index, const char *name)
{
    for (const char *end = name; end; end = without_first_folder(end)) {
        uint32_t whole = cp_name_find(&index->paths, end);
        if (whole != CP_NO_NAME)
            return (cp_file_match){.path = whole, .difference = end == name ? CP_SAME_PATH : CP_SHORTER_PATH};
        if (cp_name_find(&index->ends.names, end) != CP_NO_NAME)
            return (cp_file_match){.path = cp_sole_owner(&index->ends, end),
                                   .difference = end == name ? CP_SHORTER_PATH : CP_OTHER_FOLDER};
    }
    return (cp_file_match){.path = CP_NO_NAME, .difference = CP_UNRELATED};
}

/* For names of one family. Two different tags mark two different files, such as augmented copies. */
static cp_name_difference difference_of(const cp_name_forms *a, const cp_name_forms *b)
{
    if (a->letters == b->letters)
        return CP_OTHER_LETTERS;
    if (a->stem == b->stem)
        return a->ending == b->ending ? CP_OTHER_PUNCTUATION : CP_OTHER_FORMAT;
    if (a->stem != b->untagged_stem && b->stem != a->untagged_stem)
        return CP_UNRELATED;
    return a->untagged_ending == b->untagged_ending ? CP_ONE_TAGGED : CP_OTHER_FORMAT;
}

/* Twice the folders that the two paths end with alike, and one more if that is all of `path`'s. */
static int folder_likeness(const char *path, const char *name)
{
    const char *a = cp_path_name(path), *b = cp_path_name(name);
    int shared = 0;
    while (a > path && b > name && a[-1] == b[-1]) {
        a--;
        b--;
        shared += (a == path || a[-1] == '/') && (b == name || b[-1] == '/');
    }
    return 2 * shared + (a == path && (b == name || b[-1] == '/'));
}

static int compare_names(const void *a, const void *b)
{
    return CP_ORDER(((const cp_indexed_name *)a)->forms.family, ((const cp_indexed_name *)b)->forms.family);
}

static bool sort_names(cp_file_index *index)
{
    index->names = cp_alloc(index->paths.count, sizeof *index->names);
    if (!index->names)
        return false;
    for (uint32_t i = 0; i < index->paths.count; i++)
        index->names[i] =
            (cp_indexed_name){.forms = cp_name_forms_of(cp_name_text(&index->paths, i)), .path = i};
    qsort(index->names, index->paths.count, sizeof *index->names, compare_names);
    return true;
}

static cp_file_match find_by_forms(const cp_file_index *index, const char *name)
{
    cp_file_match best = {.path = CP_NO_NAME, .difference = CP_UNRELATED};
    cp_indexed_name wanted = {.forms = cp_name_forms_of(name)};
    const cp_indexed_name *end = index->names + index->paths.count;
    const cp_indexed_name *at = bsearch(&wanted, index->names, index->paths.count, sizeof *at, compare_names);
    if (!at)
        return best;
    while (at > index->names && compare_names(at - 1, &wanted) == 0)
        at--;
    for (int best_likeness = 0; at < end && compare_names(at, &wanted) == 0; at++) {
        cp_name_difference difference = difference_of(&at->forms, &wanted.forms);
        if (difference == CP_UNRELATED || difference > best.difference)
            continue;
        int likeness = folder_likeness(cp_name_text(&index->paths, at->path), name);
        if (difference < best.difference || likeness > best_likeness) {
            best = (cp_file_match){.path = at->path, .difference = difference};
            best_likeness = likeness;
        } else if (likeness == best_likeness) {
            best.path = CP_NO_NAME;
        }
    }
    return best;
}

bool cp_file_index_find(cp_file_index *index, const char *name, cp_file_match *match)
{
    cp_path portable = cp_portable_name(name);
    *match = find_by_end(index, portable.text);
    if (match->difference != CP_UNRELATED)
        return true;
    if (!index->names && !sort_names(index))
        return false;
    *match = find_by_forms(index, portable.text);
    return true;
}
