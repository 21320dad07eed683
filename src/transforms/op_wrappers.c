/* Transforms that hold other transforms. They only declare how those are chosen, and pipeline.c runs them. */
#include "transforms/op.h"

extern const cp_op cp_op_normalize, cp_op_albu_normalize;

/* clang-format off */
#define STEPS_ARG(text) {"transforms", CP_ARG_STEPS, .required = true, .help = (text)}
/* clang-format on */

const cp_op cp_op_compose = {
    .name = "Compose",
    .help = "Runs its transforms in order, as a list within a list does.",
    .args = (const cp_arg[]){STEPS_ARG("to run"), {0}},
};

static const char *prepare_apply(cp_step *step, cp_pipeline *pipeline)
{
    (void)pipeline;
    step->chance = cp_arg_number(step, 0);
    return NULL;
}

const cp_op cp_op_random_apply = {
    .name = "RandomApply",
    .help = "Runs its transforms with a probability.",
    .args = (const cp_arg[]){CP_PROB_ARG("prob", "0.5"), STEPS_ARG("to run"), {0}},
    .prepare = prepare_apply,
};

/* Unlike in OneOf, a chosen branch may still be skipped by its own probability. */
static const char *weigh_branches(cp_step *step)
{
    const cp_value *chances = &step->values[0];
    int count = 0;
    double total = 0;
    for (cp_step *child = step + 1; child < cp_step_end(step); child += 1 + child->descendants) {
        child->weight = count < chances->count ? chances->numbers[count] : 1;
        total += child->weight;
        count++;
    }
    if (!count)
        return "give it at least one branch";
    return !chances->count || (chances->count == count && fabs(total - 1) < 1e-6)
               ? NULL
               : "give prob one number for each branch, adding up to 1";
}

const cp_op cp_op_random_choice = {
    .name = "RandomChoice",
    .help = "Runs one of its branches. AutoAugment is read as this, with its policies as the branches, or by "
            "default MMDetection's 25.",
    .args = (const cp_arg[]){{"prob", CP_ARG_NUMBERS, .max = 1,
                              .help = "probability of each branch; equal if absent"},
                             STEPS_ARG("the branches, each a transform or a list"),
                             {0}},
    .nesting = CP_NESTS_ONE,
    .prepare_nested = weigh_branches,
};

enum { PICKS = 1 };

static const char *prepare_rand_augment(cp_step *step, cp_pipeline *pipeline)
{
    (void)pipeline;
    step->picks = cp_arg_int(step, PICKS);
    return NULL;
}

static const char *check_space(cp_step *step)
{
    const char *fault = weigh_branches(step);
    if (fault)
        return fault;
    int possible = 0;
    for (const cp_step *child = step + 1; child < cp_step_end(step); child = cp_step_end(child))
        possible += child->weight > 0;
    for (const cp_step *inner = step + 1; inner < cp_step_end(step); inner++)
        if (inner->op->bound_mix || inner->op == &cp_op_normalize || inner->op == &cp_op_albu_normalize)
            return "its branches run in any order, so move Normalize and the steps that mix images out of it";
    return possible < step->picks ? "aug_num must not exceed the number of branches that can be chosen"
                                  : NULL;
}

const cp_op cp_op_rand_augment = {
    .name = "RandAugment",
    .help = "Runs several of its branches, each at most once, in a random order.",
    .args = (const cp_arg[]){{"prob", CP_ARG_NUMBERS, .max = 1,
                              .help = "probability of each branch; equal if absent"},
                             [PICKS] = {"aug_num", CP_ARG_NUMBER, "2", .min = 1, .max = 16, .whole = true,
                                        .help = "number of branches to run"},
                             {"aug_space", CP_ARG_STEPS, .help = "the branches; by default MMDetection's 15"},
                             {0}},
    .nesting = CP_NESTS_ONE,
    .prepare = prepare_rand_augment,
    .prepare_nested = check_space,
};

static const char *check_weights(cp_step *step)
{
    for (const cp_step *child = step + 1; child < cp_step_end(step); child = cp_step_end(child))
        if (child->weight > 0)
            return NULL;
    return "give it a transform whose p is above 0";
}

const cp_op cp_op_one_of = {
    .name = "OneOf",
    .help = "Runs one of its transforms, chosen in proportion to their own p.",
    .args = (const cp_arg[]){CP_CHANCE_ARGS("0.5"), STEPS_ARG("to choose from"), {0}},
    .nesting = CP_NESTS_ONE_SURELY,
    .prepare = cp_prepare_chance,
    .prepare_nested = check_weights,
};

/* ---- Albu ---- */

enum { LEAST_SHARE, LEAST_AREA, REJECT_EMPTY };

static bool begin_albu(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)step, (void)pipeline;
    for (int i = 0; i < sample->instance_count; i++)
        sample->instances[i].box_lost = 0;
    return true;
}

static bool finish_albu(const cp_step *step, cp_sample *sample)
{
    cp_sample_drop_unseen(sample);
    for (int i = 0; i < sample->labelled_count; i++) {
        const cp_instance *instance = cp_sample_instance(sample, i);
        if (1 - instance->box_lost < cp_arg_number(step, LEAST_SHARE) ||
            cp_box_area(instance->box) < cp_arg_number(step, LEAST_AREA))
            cp_sample_drop(sample, i, CP_FATE_IGNORE);
    }
    cp_sample_list_labelled(sample);
    return sample->labelled_count || !cp_arg_int(step, REJECT_EMPTY);
}

const cp_op cp_op_albu = {
    .name = "Albu",
    .help = "Runs the Albumentations transforms on this page, which also work outside it.",
    .differences =
        "Boxes are right whatever bbox_params.format says. Filtered instances join the ignore map.",
    .args =
        (const cp_arg[]){
            [LEAST_SHARE] = {"bbox_params.min_visibility", CP_ARG_NUMBER, "0", .max = 1,
                             .help = "fraction of a box that must stay in view"},
            [LEAST_AREA] = {"bbox_params.min_area", CP_ARG_NUMBER, "0", .max = 1e9,
                            .help = "smallest box area"},
            [REJECT_EMPTY] = {"skip_img_without_anno", CP_ARG_BOOL, "false",
                              .help = "a sample without instances is drawn again"},
            STEPS_ARG("to run"),
            {"keymap", .kind = CP_ARG_UNUSED},
            {"update_pad_shape", .kind = CP_ARG_UNUSED},
            {0},
        },
    .apply = begin_albu,
    .finish = finish_albu,
};
