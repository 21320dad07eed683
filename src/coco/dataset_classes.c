/* Part of linking: renumbers the labels by the user's list of classes. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/suggest.h"
#include "coco/class_list.h"
#include "coco/dataset_draft.h"

static int claim_of(const cp_dataset *dataset, const cp_category *category)
{
    return cp_category_claim(cp_dataset_text(dataset, category->id), category->used);
}

uint32_t cp_dataset_find_class(const cp_dataset *dataset, const char *name)
{
    uint32_t found = CP_NO_NAME;
    for (uint32_t label = 0; label < dataset->category_count; label++)
        if (cp_same_class_name(cp_dataset_class_name(dataset, label), name) &&
            (found == CP_NO_NAME ||
             claim_of(dataset, &dataset->categories[label]) > claim_of(dataset, &dataset->categories[found])))
            found = label;
    return found;
}

/* Any of these may be part of a name, so they are only blamed once the line has matched no category. */
static const char *guess_syntax(const char *line)
{
    if (strchr(line, '#') || strncmp(line, "//", 2) == 0)
        return "a class list takes no comments";
    if (strpbrk(line, "=[]{}\"") || strchr("('", *line))
        return "this looks like Python or JSON, and a class list takes no quotes or brackets";
    return strpbrk(line, ",;\t") ? "a class list takes no commas or other separators" : NULL;
}

static cp_status refuse_class(const cp_draft *draft, const char *name, cp_error *error)
{
    const cp_dataset *dataset = draft->dataset;
    const char *source = draft->request->class_file ? draft->request->class_file : "classes";
    cp_suggestion suggestion = {.given = name};
    for (size_t label = 0; label < dataset->category_count; label++)
        cp_suggest(&suggestion, cp_dataset_class_name(dataset, label));
    if (!suggestion.nearest)
        return cp_fail(error, CP_ERROR_DATA, "%s: %s has no categories to choose from; leave the list out",
                       source, dataset->path.text);
    if (!strchr(name, '\xcc') != !strchr(suggestion.nearest, '\xcc')) /* the two may look the same */
        return cp_fail(error, CP_ERROR_DATA,
                       "%s: \"%.200s\" is not a category of %s; \"%s\" stores its accents otherwise (Unicode "
                       "NFC against NFD), so copy the name from there",
                       source, name, dataset->path.text, suggestion.nearest);
    if (draft->request->class_file && guess_syntax(name))
        return cp_fail(
            error, CP_ERROR_DATA,
            "%s: \"%.200s\" is not a category of %s; %s, so write one bare name a line, such as %s", source,
            name, dataset->path.text, guess_syntax(name), suggestion.nearest);
    if (!suggestion.plausible)
        return cp_fail(
            error, CP_ERROR_DATA,
            "%s: \"%.200s\" is not a category of %s; remove it, or name one of those, such as \"%s\"", source,
            name, dataset->path.text, suggestion.nearest);
    return cp_fail(error, CP_ERROR_DATA, "%s: \"%.200s\" is not a category of %s; did you mean \"%s\"?",
                   source, name, dataset->path.text, suggestion.nearest);
}

static void relabel_annotations(cp_draft *draft, const uint32_t *new_label)
{
    cp_dataset *dataset = draft->dataset;
    size_t left_out = 0;
    const char *example = NULL;
    for (cp_annotation *a = dataset->annotations; a < dataset->annotations + dataset->annotation_count; a++) {
        if (!a->usable)
            continue;
        a->usable = new_label[a->label] != CP_NO_NAME;
        if (!a->usable && !left_out++)
            example = cp_dataset_class_name(dataset, a->label);
        a->label = new_label[a->label];
    }
    if (left_out)
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_UNLISTED_CLASS,
                         "%zu annotations are left out, since classes lacks their categories, such as \"%s\"",
                         left_out, example);
}

/* Categories that share a name share its label, and the one with the highest claim stands for them. */
static cp_status choose(cp_draft *draft, cp_category *chosen, uint32_t *new_label, cp_error *error)
{
    const cp_dataset *dataset = draft->dataset;
    for (size_t label = 0; label < dataset->category_count; label++) {
        const cp_category *category = &dataset->categories[label];
        new_label[label] = cp_name_find(&draft->classes, cp_dataset_class_name(dataset, label));
        if (new_label[label] == CP_NO_NAME)
            continue;
        cp_category *holder = &chosen[new_label[label]];
        if (!holder->name || claim_of(dataset, category) > claim_of(dataset, holder))
            *holder = *category;
    }
    for (uint32_t label = 0; label < draft->classes.count; label++)
        if (!chosen[label].name)
            return refuse_class(draft, cp_name_text(&draft->classes, label), error);
    relabel_annotations(draft, new_label);
    return CP_OK;
}

cp_status cp_draft_choose_classes(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    cp_category *chosen = cp_alloc(draft->classes.count, sizeof *chosen);
    uint32_t *new_label = cp_alloc(dataset->category_count, sizeof *new_label);
    cp_status status =
        chosen && new_label ? choose(draft, chosen, new_label, error) : cp_fail_memory(error, "the classes");
    free(new_label);
    dataset->file_categories = dataset->categories;
    dataset->file_category_count = dataset->category_count;
    dataset->categories = chosen;
    dataset->category_count = draft->classes.count;
    dataset->classes_listed = true;
    return status;
}
