#include "transforms/covers.h"
#include "transforms/op.h"

enum { ACTIONS, CHANCES, SCALES, ACROSS, DOWN, ANGLES, CHANCE, HEAT_MAP };
enum { NORMAL, HORIZONTAL, SKIP };

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    for (const cp_step *earlier = pipeline->steps; earlier < step; earlier++)
        if (earlier->op->apply)
            return "it works on the image as it is loaded, so put it before the other transforms";
    if (step->values[ACTIONS].count != step->values[CHANCES].count)
        return "give action_prob one number for each action_candidate";
    if (cp_arg_int(step, HEAT_MAP))
        return "placing by a heat map is not supported, so set hflag to false";
    step->chance = cp_arg_number(step, CHANCE);
    pipeline->nudges = pipeline->covers = true;
    pipeline->pictures += 2;
    return cp_count_turn(pipeline);
}

static cp_affine draw_nudge(const cp_step *step, cp_sample *sample, cp_box box)
{
    const cp_value *chances = &step->values[CHANCES];
    double draw = cp_sample_random(sample);
    int choice = 0;
    for (; choice < chances->count - 1 && draw >= chances->numbers[choice]; choice++)
        draw -= chances->numbers[choice];
    int action = (int)step->values[ACTIONS].numbers[choice];
    double dx = cp_random_between(&sample->random, -1, 1) * (box.x2 - box.x1) / cp_arg_number(step, ACROSS);
    double dy = cp_random_between(&sample->random, -1, 1) * (box.y2 - box.y1) / cp_arg_number(step, DOWN);
    double angle = cp_arg_draw(step, ANGLES, sample);
    double scale = cp_arg_draw(step, SCALES, sample);
    if (action != NORMAL)
        return cp_affine_shift(action == HORIZONTAL ? dx : 0, 0);
    return cp_affine_then(cp_affine_about(cp_affine_turn(angle, scale),
                                          (cp_point){(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2}),
                          cp_affine_shift(dx, dy));
}

/* Later instances lie on earlier ones, and a table's mask must not hide the cups that it surrounds. */
static void put_largest_first(cp_sample *sample)
{
    cp_keyed *order = sample->workspace->order;
    uint32_t count = (uint32_t)sample->instance_count;
    for (uint32_t i = 0; i < count; i++)
        order[i] = (cp_keyed){-cp_box_area(sample->instances[i].box), i};
    cp_sort_keyed(order, count);
    /* Applies the permutation in place, one cycle at a time. */
    for (uint32_t start = 0; start < count; start++) {
        cp_instance lifted = sample->instances[start];
        for (uint32_t to = start, from; (from = order[to].index) != to; to = from) {
            sample->instances[to] = from == start ? lifted : sample->instances[from];
            order[to].index = to;
        }
    }
    cp_sample_list_labelled(sample);
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    cp_node *node = cp_sample_bake(sample, CP_NODE_NUDGE, (cp_filter){0});
    if (!node)
        return false;
    put_largest_first(sample);
    node->end_instance = sample->instance_count;
    for (int i = 0; i < sample->labelled_count; i++) {
        cp_instance *instance = cp_sample_instance(sample, i);
        if (instance->annotation->shape_kind == CP_SHAPE_NONE)
            continue;
        cp_affine by = draw_nudge(step, sample, instance->box);
        instance->nudge[0] = (float)by.xx;
        instance->nudge[1] = (float)by.yx;
        instance->nudge[2] = (float)by.x0;
        instance->nudge[3] = (float)by.y0;
        instance->nudged = true;
        instance->box = cp_affine_box(by, instance->box);
        instance->covers_end = (int)sample->labelled[i];
    }
    cp_sample_mark_covered(sample, 0);
    cp_sample_crop_labels(sample, true);
    cp_sample_fit_boxes(sample);
    return true;
}

static void bound(const cp_step *step, cp_bounds *bounds)
{
    const double *scales = step->values[SCALES].numbers;
    cp_bounds_bake(bounds);
    cp_bounds_scale(bounds, 1, fmax(fmax(scales[0], scales[1]) * cp_turned_span(step, ANGLES), 1));
}

const cp_op cp_op_insta_boost = {
    .name = "InstaBoost",
    .help = "Moves, scales and rotates each instance a little, and fills the hole that it leaves. Where two "
            "overlap, the smaller lies on top.",
    .differences = "Each instance moves alone, whereas instaboostfast moves touching ones together. Holes "
                   "are filled by linear interpolation, not OpenCV's inpainting, so a soft edge leaves a "
                   "pale trace. Colours do not change.",
    .args =
        (const cp_arg[]){
            [ACTIONS] = {"action_candidate", CP_ARG_CHOICES, "[\"normal\", \"horizontal\", \"skip\"]",
                         .choices = CP_CHOICES("normal", "horizontal", "skip"),
                         .help = "the full move, only dx, or none"},
            [CHANCES] = {"action_prob", CP_ARG_NUMBERS, "[1, 0, 0]", .max = 1,
                         .help = "probability of each action"},
            [SCALES] = {"scale", CP_ARG_PAIR, "[0.8, 1.2]", .min = 0.1, .max = 10, .help = "min and max"},
            [ACROSS] = {"dx", CP_ARG_NUMBER, "15", .min = 0.01, .max = 1e9,
                        .help = "largest x shift is the box's width / dx"},
            [DOWN] = {"dy", CP_ARG_NUMBER, "15", .min = 0.01, .max = 1e9,
                      .help = "largest y shift is the box's height / dy"},
            [ANGLES] = {"theta", CP_ARG_LIMIT, "[-1, 1]", .min = -360, .max = 360, .help = "degrees"},
            [CHANCE] = CP_PROB_ARG("aug_ratio", "0.5"),
            [HEAT_MAP] = {"hflag", CP_ARG_BOOL, "false", .help = "must be false"},
            {"color_prob", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare,
    .apply = apply,
    .bound = bound,
};
