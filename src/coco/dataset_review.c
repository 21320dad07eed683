/* The end of linking: the faults that show only among many records. */
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "coco/crowds.h"
#include "coco/dataset_draft.h"
#include "coco/mask_faults.h"
#include "coco/repeats.h"

/* Fills `first_of` with the position, plus one, of the annotation that each repeats. */
static bool find_repeats(const cp_dataset *dataset, uint32_t *first_of)
{
    cp_repeat *items = NULL;
    size_t capacity = 0;
    const cp_image *image = dataset->images, *end = image + dataset->image_count;
    for (; image < end && CP_GROW(items, capacity, (size_t)image->count + 1); image++) {
        size_t count = 0;
        for (uint32_t i = 0; i < image->count; i++) {
            const cp_annotation *a = cp_image_annotation(dataset, image, i);
            if (!a->cut)
                items[count++] = (cp_repeat){.index = dataset->grouped[image->first + i],
                                             .label = a->label,
                                             .crowd = a->crowd,
                                             .shape = cp_annotation_shape(dataset, a),
                                             .box = {a->box[0], a->box[1], a->box[2], a->box[3]}};
        }
        cp_find_repeats(items, count);
        for (size_t i = 0; i < count; i++)
            if (items[i].first != items[i].index)
                first_of[items[i].index] = items[i].first + 1;
    }
    free(items);
    return image == end;
}

bool cp_draft_skip_repeats(cp_draft *draft)
{
    cp_dataset *dataset = draft->dataset;
    uint32_t *first_of = cp_alloc(dataset->annotation_count, sizeof *first_of);
    bool searched = first_of && find_repeats(dataset, first_of);
    for (size_t i = 0; searched && i < dataset->annotation_count; i++) {
        if (!first_of[i])
            continue;
        cp_annotation *annotation = &dataset->annotations[i];
        annotation->usable = false;
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_REPEATED,
                         "%s repeats %s of image %s, with the same class and shape, so it is skipped",
                         cp_name_annotation(dataset, annotation).text,
                         cp_name_annotation(dataset, &dataset->annotations[first_of[i] - 1]).text,
                         cp_dataset_image_id(dataset, annotation->image));
    }
    free(first_of);
    return searched;
}

static void check_crowds(cp_draft *draft)
{
    const cp_dataset *dataset = draft->dataset;
    cp_crowd_tally tally = {0};
    for (const cp_annotation *a = dataset->annotations; a < dataset->annotations + dataset->annotation_count;
         a++)
        if (a->usable && !a->flagged_ignore)
            cp_tally_crowd(&tally, a->crowd, a->shape_kind);
    if (cp_mostly_crowds(&tally))
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_ONLY_CROWDS,
                         "%zu of %zu annotations are crowds, as in CVAT's mask export, so %s", tally.crowds,
                         dataset->crowd_count + dataset->instance_count,
                         tally.instance_masks ? "they are ignored in training"
                                              : "no mask is left to train on");
}

/* Roboflow and labelme list a category 0 that nothing has. */
static void note_placeholder(cp_draft *draft)
{
    const cp_dataset *dataset = draft->dataset;
    if (dataset->classes_listed || !(dataset->instance_count + dataset->crowd_count) ||
        strcmp(cp_dataset_class_id(dataset, 0), "0") != 0 || dataset->categories[0].used)
        return;
    const char *name = cp_dataset_class_name(dataset, 0);
    uint32_t namesake = cp_dataset_find_class(dataset, name);
    if (namesake)
        CP_DRAFT_ADVISE(
            draft, notes, CP_NOTE_PLACEHOLDER, "a list of classes leaves it out",
            "category 0, \"%s\", is unused, like the placeholder that Roboflow adds, and is kept as "
            "label 0, but its name stands for category %s",
            name, cp_dataset_class_id(dataset, namesake));
    else
        CP_DRAFT_NOTE(
            draft, CP_NOTE_PLACEHOLDER,
            "category 0, \"%s\", is unused, like the placeholder that Roboflow adds, and is kept as "
            "label 0",
            name);
}

/* Such a set is reported and not repaired, since its vertices are stored too coarsely to be scaled up. */
static bool is_in_fractions(const cp_dataset *dataset)
{
    bool fractions = false;
    for (size_t i = 0; i < dataset->annotation_count; i++) {
        cp_box box = cp_annotation_box(&dataset->annotations[i]);
        if (!dataset->annotations[i].usable)
            continue;
        if (CP_MAX(CP_MAX(box.x1, box.y1), CP_MAX(box.x2 - box.x1, box.y2 - box.y1)) > 1.001)
            return false;
        fractions |= cp_box_area(box) < 1;
    }
    return fractions;
}

/* A polygon that covers no pixel is kept, since it may cover some once its image is enlarged. */
static bool find_empty_masks(cp_draft *draft)
{
    cp_dataset *dataset = draft->dataset;
    for (cp_annotation *a = dataset->annotations; a < dataset->annotations + dataset->annotation_count; a++) {
        if (!a->usable || a->crowd || a->cut || a->shape_kind != CP_SHAPE_POLYGONS)
            continue;
        bool covers;
        if (!cp_shape_covers_a_pixel(cp_annotation_shape(dataset, a), cp_annotation_extent(a), &covers))
            return false;
        a->empty_mask = !covers;
        if (!covers)
            CP_DRAFT_PROBLEM(
                draft, CP_PROBLEM_EMPTY_MASK,
                "%s: its polygon is so thin or small that it covers no pixel, so its mask is empty",
                cp_name_annotation(dataset, a).text);
    }
    return true;
}

static bool note_shared_files(cp_draft *draft)
{
    const cp_dataset *dataset = draft->dataset;
    cp_name_table files = {0};
    const cp_image *example = NULL;
    size_t named = 0;
    bool stored = true;
    for (size_t i = 0; stored && i < dataset->usable_count; i++) {
        const cp_image *image = &dataset->images[dataset->usable[i]];
        const char *file = cp_dataset_text(dataset, image->path ? image->path : image->name);
        if (!*file)
            continue;
        stored = cp_name_add(&files, file) != CP_NO_NAME;
        if (++named > files.count && !example)
            example = image;
    }
    if (stored && example)
        CP_DRAFT_NOTE(draft, CP_NOTE_SHARED_FILE,
                      "%zu of %zu images name the file of an earlier one, such as image %s, %s, and each has "
                      "only its own annotations",
                      named - files.count, dataset->usable_count, cp_dataset_text(dataset, example->id),
                      cp_dataset_text(dataset, example->name));
    cp_name_table_free(&files);
    return stored;
}

bool cp_draft_review(cp_draft *draft)
{
    check_crowds(draft);
    note_placeholder(draft);
    if (is_in_fractions(draft->dataset))
        CP_DRAFT_PROBLEM(draft, CP_PROBLEM_NOT_PIXELS,
                         "every coordinate lies between 0 and 1, as in YOLO's labels, and COCO's are pixels");
    else if (!find_empty_masks(draft))
        return false;
    return note_shared_files(draft);
}
