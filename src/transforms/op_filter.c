#include "transforms/op.h"

enum { MIN_SIZE, MIN_AREA, BY_BOX, BY_MASK, REJECT_EMPTY, DROPPED };

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    (void)pipeline;
    return cp_arg_int(step, BY_BOX) || cp_arg_int(step, BY_MASK) ? NULL : "set by_box or by_mask";
}

static bool is_too_small(const cp_step *step, const cp_instance *instance)
{
    const double *least = step->values[MIN_SIZE].numbers;
    const double rounding = 1e-6; /* a side that is exactly the least must not pass by a stray last bit */
    cp_box box = instance->box;
    if (cp_arg_int(step, BY_BOX) &&
        (box.x2 - box.x1 <= least[0] + rounding || box.y2 - box.y1 <= least[1] + rounding))
        return true;
    return cp_arg_int(step, BY_MASK) && instance->shaped &&
           (double)instance->mask.area < cp_arg_number(step, MIN_AREA);
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_sample_drop_unseen(sample);
    int before = sample->labelled_count;
    for (int i = 0; i < before; i++)
        if (is_too_small(step, cp_sample_instance(sample, i)))
            cp_sample_drop(sample, i, (cp_fate)cp_arg_int(step, DROPPED));
    cp_sample_list_labelled(sample);
    return sample->labelled_count || !before || !cp_arg_int(step, REJECT_EMPTY);
}

const cp_op cp_op_filter_annotations = {
    .name = "FilterAnnotations",
    .help = "Drops small instances. They join the ignore map, whereas MMDetection leaves them as background.",
    .args =
        (const cp_arg[]){
            [MIN_SIZE] = {"min_gt_bbox_wh", CP_ARG_PAIR, "[1, 1]", .max = CP_MAX_SIDE,
                          .help = "a box must be wider and taller than this"},
            [MIN_AREA] = {"min_gt_mask_area", CP_ARG_NUMBER, "1", .max = 1e9,
                          .help = "a mask must have at least this many pixels"},
            [BY_BOX] = {"by_box", CP_ARG_BOOL, "true", .help = "test boxes"},
            [BY_MASK] = {"by_mask", CP_ARG_BOOL, "false", .help = "test masks"},
            [REJECT_EMPTY] = {"keep_empty", CP_ARG_BOOL, "true",
                              .help = "despite its name, a sample that loses every instance is drawn again"},
            [DROPPED] = CP_DROPPED_ARG,
            {0},
        },
    .prepare = prepare,
    .apply = apply,
};
