#include "coco/truth_review.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "coco/crowds.h"
#include "coco/mask_faults.h"
#include "coco/repeats.h"

static bool mark_repeats(const cp_truth *truth, bool *repeated)
{
    const cp_objects *objects = &truth->objects;
    const size_t *starts = objects->image_starts;
    cp_repeat *items = NULL;
    size_t capacity = 0, image = 0;
    for (; image < truth->image_ids.count && CP_GROW(items, capacity, starts[image + 1] - starts[image] + 1);
         image++) {
        size_t count = 0;
        for (size_t i = starts[image]; i < starts[image + 1]; i++) {
            const cp_object *object = &objects->items[i];
            if (!object->cut)
                items[count++] =
                    (cp_repeat){.index = (uint32_t)i,
                                .label = object->category,
                                .crowd = object->crowd,
                                .shape = cp_object_shape(objects, object),
                                .box = {object->box[0], object->box[1], object->box[2], object->box[3]}};
        }
        cp_find_repeats(items, count);
        for (size_t i = 0; i < count; i++)
            repeated[items[i].index] = items[i].first != items[i].index;
    }
    free(items);
    return image == truth->image_ids.count;
}

/* "annotations[4] with id 7" */
typedef struct {
    char text[120];
} record_name;

static record_name name_record(const cp_truth_source *source, uint32_t position)
{
    const char *id = source->annotation_ids;
    for (uint32_t i = 0; i < position; i++)
        id += strlen(id) + 1;
    record_name name;
    snprintf(name.text, sizeof name.text, "annotations[%u]%s%.60s", position, *id ? " with id " : "", id);
    return name;
}

static void warn_of_repeats(const cp_truth_source *source, size_t count, uint32_t first_position)
{
    cp_warn(source->listener->warn, source->listener->warn_user,
            "%s: annotations that repeat another's image, class and shape are skipped, where COCOeval would "
            "count them as missed (%zu in all; the first is %s); `cocoprep check --fix` removes them",
            source->path, count, name_record(source, first_position).text);
}

static void drop_marked(cp_truth *truth, const bool *repeated, const cp_truth_source *source)
{
    cp_objects *objects = &truth->objects;
    uint32_t first_position = UINT32_MAX;
    size_t kept = 0;
    for (size_t image = 0, i = 0; image < truth->image_ids.count; image++) {
        for (; i < objects->image_starts[image + 1]; i++) {
            if (repeated[i])
                first_position = CP_MIN(first_position, objects->items[i].position);
            else
                objects->items[kept++] = objects->items[i];
        }
        objects->image_starts[image + 1] = kept;
    }
    if (kept < objects->count)
        warn_of_repeats(source, objects->count - kept, first_position);
    objects->count = kept;
}

static void check_crowds(const cp_objects *objects, const cp_truth_source *source)
{
    cp_crowd_tally tally = {0};
    for (size_t i = 0; i < objects->count; i++)
        if (!objects->items[i].flagged_ignore)
            cp_tally_crowd(&tally, objects->items[i].crowd, objects->items[i].shape_kind);
    if (cp_mostly_crowds(&tally))
        cp_warn(source->listener->warn, source->listener->warn_user,
                "%s: %zu of %zu annotations are crowds, as in CVAT's mask export, so they are not scored; "
                "--crowds-as-instances reads them as instances",
                source->path, tally.crowds, objects->count);
}

static bool covers_a_pixel(const cp_truth *truth, const cp_object *object, bool *covers)
{
    cp_shape shape = cp_object_shape(&truth->objects, object);
    cp_rect bounds = cp_box_cover(cp_shape_bounds(shape));
    if (shape.kind == CP_SHAPE_RUNS) {
        *covers = !cp_rect_empty(bounds);
        return true;
    }
    cp_rect window = cp_rect_intersect(bounds, cp_truth_canvas(&truth->images[object->image]));
    return cp_shape_covers_a_pixel(shape, window, covers);
}

static bool check_empty_masks(const cp_truth *truth, const cp_truth_source *source)
{
    size_t count = 0;
    uint32_t first_position = UINT32_MAX;
    for (size_t i = 0; i < truth->objects.count; i++) {
        const cp_object *object = &truth->objects.items[i];
        if (object->crowd || object->cut || object->shape_kind == CP_SHAPE_NONE)
            continue;
        bool covers;
        if (!covers_a_pixel(truth, object, &covers))
            return false;
        if (!covers) {
            count++;
            first_position = CP_MIN(first_position, object->position);
        }
    }
    if (count)
        cp_warn(source->listener->warn, source->listener->warn_user,
                "%s: masks that cover no pixel count as missed whatever the model finds (%zu in all; the "
                "first is %s); draw them at least a pixel wide, or remove them",
                source->path, count, name_record(source, first_position).text);
    return true;
}

bool cp_truth_review(cp_truth *truth, const cp_truth_source *source)
{
    bool *repeated = cp_alloc(truth->objects.count, sizeof *repeated);
    bool marked = repeated && mark_repeats(truth, repeated);
    if (marked)
        drop_marked(truth, repeated, source);
    free(repeated);
    check_crowds(&truth->objects, source);
    if (source->federated)
        cp_warn(
            source->listener->warn, source->listener->warn_user,
            "%s: its images have LVIS's neg_category_ids or not_exhaustive_category_ids, which COCO's rules "
            "pass over, so objects that nobody labelled count as false positives; use the LVIS API for LVIS "
            "AP",
            source->path);
    return marked && check_empty_masks(truth, source);
}
