/* LimitInstances, and LimitBBoxes as one case of it. */
#include "transforms/op.h"

enum { LIMIT, STRATEGY, DROPPED, FILL };
enum { RANDOM, LARGEST, BALANCED, NEAREST };

static void center_of(const cp_instance *instance, double *x, double *y)
{
    *x = instance->shaped ? instance->mask.center_x : (instance->box.x1 + instance->box.x2) / 2;
    *y = instance->shaped ? instance->mask.center_y : (instance->box.y1 + instance->box.y2) / 2;
}

static void rank_by_distance(cp_sample *sample, cp_keyed *order, int count)
{
    double from_x, from_y, x, y;
    center_of(cp_sample_instance(sample, (int)order[cp_random_int(&sample->random, 0, count - 1)].index),
              &from_x, &from_y);
    for (int i = 0; i < count; i++) {
        center_of(cp_sample_instance(sample, (int)order[i].index), &x, &y);
        order[i].key = (x - from_x) * (x - from_x) + (y - from_y) * (y - from_y);
    }
}

/* Every class's first instance comes before any class's second. */
static void rank_within_classes(cp_sample *sample, cp_keyed *order, int count)
{
    for (int i = 0; i < count; i++)
        order[i].key = cp_sample_label(sample, (int)order[i].index) + cp_sample_random(sample) / 2;
    cp_sort_keyed(order, (size_t)count);
    for (int i = 0, rank = 0, last_label = -1; i < count; i++) {
        int label = (int)order[i].key;
        rank = label == last_label ? rank + 1 : 0;
        last_label = label;
        order[i].key = rank + cp_sample_random(sample) / 2;
    }
}

static void limit(cp_sample *sample, int most, int strategy, cp_fate fate)
{
    if (sample->labelled_count <= most)
        return;
    cp_sample_drop_unseen(sample);
    cp_keyed *order = sample->workspace->order; /* the lowest keys stay */
    int count = 0;
    for (int i = 0; i < sample->labelled_count; i++) {
        const cp_instance *instance = cp_sample_instance(sample, i);
        double area = instance->shaped ? (double)instance->mask.area : cp_box_area(instance->box);
        if (fate != CP_FATE_BOX || instance->has_mask)
            order[count++] = (cp_keyed){strategy == LARGEST ? -area : cp_sample_random(sample), (uint32_t)i};
    }
    if (count <= most)
        return;
    if (strategy == NEAREST)
        rank_by_distance(sample, order, count);
    else if (strategy == BALANCED)
        rank_within_classes(sample, order, count);
    cp_sort_keyed(order, (size_t)count);
    for (int i = most; i < count; i++)
        cp_sample_drop(sample, (int)order[i].index, fate);
}

static bool apply_instances(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_fate fate = (cp_fate)cp_arg_int(step, DROPPED);
    for (int c = 0; c < 3 && fate == CP_FATE_ERASE; c++)
        sample->fresh_eraser[c] = (uint8_t)lrint(step->values[FILL].numbers[2 - c]);
    limit(sample, cp_arg_int(step, LIMIT), cp_arg_int(step, STRATEGY), fate);
    return true;
}

static void bound_instances(const cp_step *step, cp_bounds *bounds)
{
    size_t most = (size_t)cp_arg_int(step, LIMIT);
    bounds->max_masks = CP_MIN(bounds->max_masks, most);
    if (cp_arg_int(step, DROPPED) != CP_FATE_BOX)
        bounds->max_instances = CP_MIN(bounds->max_instances, most);
}

const cp_op cp_op_limit_instances = {
    .name = "LimitInstances",
    .help = "Caps the number of instances in a sample. Put it after any crop, mixing or reflecting border.",
    .args =
        (const cp_arg[]){
            [LIMIT] = {"max_instances", CP_ARG_NUMBER, .min = 1, .max = 1e9, .whole = true, .required = true,
                       .help = "the limit; with dropped=box, on masks only"},
            [STRATEGY] = {"strategy", CP_ARG_CHOICE, "\"random\"",
                          .choices = CP_CHOICES("random", "largest", "balanced", "nearest"),
                          .help = "keep a uniform sample, the largest visible areas, classes as evenly as "
                                  "possible, or the neighbours of a random instance"},
            [DROPPED] = {"dropped", CP_ARG_CHOICE, "\"ignore\"", .choices = CP_FATE_CHOICES,
                         .help = "the rest join the ignore map, keep only their boxes, are painted out, or "
                                 "stay as unlabelled background"},
            [FILL] = {"fill", CP_ARG_COLOR, "114", .max = 255, .help = "the BGR colour that erase paints"},
            {0},
        },
    .apply = apply_instances,
    .bound = bound_instances,
};

static bool apply_bboxes(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    limit(sample, cp_arg_int(step, LIMIT), RANDOM, CP_FATE_BACKGROUND);
    return true;
}

const cp_op cp_op_limit_bboxes = {
    .name = "LimitBBoxes",
    .help = "Works as LimitInstances with strategy=random and dropped=background, the usual workaround.",
    .args =
        (const cp_arg[]){
            [LIMIT] = {"max_bboxes", CP_ARG_NUMBER, .min = 1, .max = 1e9, .whole = true, .required = true,
                       .help = "the limit"},
            {0},
        },
    .apply = apply_bboxes,
    .bound = bound_instances, /* its absent `dropped` reads as a fate that removes the instance */
};
