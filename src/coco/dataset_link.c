/* The last stage: ids become positions, and annotations are fitted to their images and grouped by them. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "coco/dataset_draft.h"

typedef struct {
    const char *id;
    cp_category category;
} sortable_category;

static bool is_whole_number(const char *id)
{
    id += *id == '-';
    return *id && !id[strspn(id, "0123456789")];
}

int cp_compare_ids(const char *a, const char *b)
{
    bool a_is_number = is_whole_number(a);
    if (a_is_number != is_whole_number(b))
        return a_is_number ? -1 : 1;
    if (!a_is_number)
        return strcmp(a, b);
    if ((*a == '-') != (*b == '-'))
        return *a == '-' ? -1 : 1;
    int order = strlen(a) == strlen(b) ? strcmp(a, b) : CP_ORDER(strlen(a), strlen(b));
    return *a == '-' ? -order : order;
}

static int compare_categories(const void *left, const void *right)
{
    const sortable_category *a = left, *b = right;
    int order = cp_compare_ids(a->id, b->id);
    return order ? order : CP_ORDER(a->category.record.offset, b->category.record.offset);
}

/* `label_of` and `image_of` hold a position plus one, so that 0 means unlisted. */
static bool order_categories(cp_draft *draft, uint32_t *label_of)
{
    cp_dataset *dataset = draft->dataset;
    size_t listed = dataset->category_count;
    sortable_category *sorted = cp_alloc(listed, sizeof *sorted);
    if (!sorted)
        return false;
    for (size_t i = 0; i < listed; i++)
        sorted[i] =
            (sortable_category){cp_dataset_text(dataset, dataset->categories[i].id), dataset->categories[i]};
    qsort(sorted, listed, sizeof *sorted, compare_categories);
    dataset->category_count = 0;
    for (size_t i = 0; i < listed; i++) {
        uint32_t *label = &label_of[cp_name_find(&draft->category_ids, sorted[i].id)];
        if (!*label) {
            dataset->categories[dataset->category_count++] = sorted[i].category;
            *label = (uint32_t)dataset->category_count;
        }
        const char *first = cp_dataset_class_name(dataset, *label - 1),
                   *name = cp_dataset_text(dataset, sorted[i].category.name);
        if (strcmp(first, name) != 0)
            CP_DRAFT_PROBLEM(draft, CP_PROBLEM_DUPLICATE_ID,
                             "category %s is both \"%s\" and \"%s\", and the first is used", sorted[i].id,
                             first, name);
    }
    free(sorted);
    return true;
}

static void number_images(cp_draft *draft, uint32_t *image_of)
{
    cp_dataset *dataset = draft->dataset;
    for (size_t i = 0; i < dataset->image_count; i++) {
        cp_image *image = &dataset->images[i];
        const char *id = cp_dataset_text(dataset, image->id);
        uint32_t *position = &image_of[cp_name_find(&draft->image_ids, id)];
        if (!*position || !*id) {
            *position = (uint32_t)i + 1;
            continue;
        }
        cp_image *first = &dataset->images[*position - 1];
        const char *first_name = cp_dataset_text(dataset, first->name),
                   *name = cp_dataset_text(dataset, image->name);
        image->usable = false;
        if (strcmp(first_name, name) != 0) {
            first->usable = false;
            CP_DRAFT_PROBLEM(draft, CP_PROBLEM_DUPLICATE_ID,
                             "image %s is both %s and %s, so both are skipped", id, first_name, name);
        }
    }
}

static bool link_annotation(cp_draft *draft, cp_annotation *annotation, const uint32_t *image_of,
                            const uint32_t *label_of)
{
    const cp_dataset *dataset = draft->dataset;
    if (!image_of[annotation->image]) {
        CP_DRAFT_PROBLEM(
            draft, CP_PROBLEM_UNKNOWN_IMAGE, "%s belongs to image %s, which is not listed, so it is skipped",
            cp_name_annotation(dataset, annotation).text, cp_name_text(&draft->image_ids, annotation->image));
        return false;
    }
    if (!label_of[annotation->label]) {
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_UNKNOWN_CATEGORY,
                         "%s has category %s, which is not listed, so it is skipped",
                         cp_name_annotation(dataset, annotation).text,
                         cp_name_text(&draft->category_ids, annotation->label));
        return false;
    }
    annotation->image = image_of[annotation->image] - 1;
    annotation->label = label_of[annotation->label] - 1;
    dataset->categories[annotation->label].used = true;
    const cp_image *image = &dataset->images[annotation->image];
    return image->usable && cp_draft_fit(draft, annotation, image);
}

static void count_annotations(cp_dataset *dataset)
{
    dataset->usable_count = dataset->instance_count = dataset->crowd_count = 0;
    for (size_t i = 0; i < dataset->image_count; i++)
        dataset->images[i].count = 0;
    for (const cp_annotation *a = dataset->annotations; a < dataset->annotations + dataset->annotation_count;
         a++) {
        if (a->usable) {
            dataset->images[a->image].count++;
            dataset->crowd_count += a->crowd;
            dataset->instance_count += !a->crowd;
        }
    }
}

static bool group_by_image(cp_dataset *dataset)
{
    count_annotations(dataset);
    free(dataset->usable);
    free(dataset->grouped);
    dataset->usable = cp_alloc(dataset->image_count, sizeof *dataset->usable);
    dataset->grouped = cp_alloc(dataset->instance_count + dataset->crowd_count, sizeof *dataset->grouped);
    if (!dataset->usable || !dataset->grouped)
        return false;
    for (uint32_t i = 0, next = 0; i < dataset->image_count; i++) {
        cp_image *image = &dataset->images[i];
        if (image->usable)
            dataset->usable[dataset->usable_count++] = i;
        image->first = next;
        next += image->count;
        image->count = 0;
    }
    for (uint32_t i = 0; i < dataset->annotation_count; i++) {
        if (dataset->annotations[i].usable) {
            cp_image *image = &dataset->images[dataset->annotations[i].image];
            dataset->grouped[image->first + image->count++] = i;
        }
    }
    return true;
}

cp_status cp_draft_link(cp_draft *draft, cp_error *error)
{
    cp_dataset *dataset = draft->dataset;
    uint32_t *image_of = cp_alloc(draft->image_ids.count, sizeof *image_of);
    uint32_t *label_of = cp_alloc(draft->category_ids.count, sizeof *label_of);
    bool linked = image_of && label_of && order_categories(draft, label_of);
    if (linked)
        number_images(draft, image_of);
    for (size_t i = 0; linked && i < dataset->annotation_count; i++) {
        cp_annotation *annotation = &dataset->annotations[i];
        annotation->usable = annotation->usable && link_annotation(draft, annotation, image_of, label_of);
    }
    free(image_of);
    free(label_of);
    if (!linked)
        return cp_fail_memory(error, dataset->path.text);
    if (draft->classes.count)
        CP_TRY(cp_draft_choose_classes(draft, error));
    bool done = group_by_image(dataset) && cp_draft_skip_repeats(draft) && group_by_image(dataset) &&
                cp_draft_review(draft);
    return done ? CP_OK : cp_fail_memory(error, dataset->path.text);
}
