#include "transforms/op.h"

enum { PROB, DIRECTION };
enum { HORIZONTAL, VERTICAL, DIAGONAL };

static const char *prepare(cp_step *step, cp_pipeline *pipeline)
{
    (void)pipeline;
    const cp_value *chances = &step->values[PROB];
    if (chances->count > 1 && chances->count != step->values[DIRECTION].count)
        return "give one prob, or one for each direction";
    double total = 0;
    for (int i = 0; i < chances->count; i++)
        total += chances->numbers[i];
    return total > 1 + 1e-9 ? "the numbers of prob may add up to at most 1" : NULL;
}

static bool apply(const cp_step *step, const cp_pipeline *pipeline, cp_sample *sample)
{
    (void)pipeline;
    const cp_value *chances = &step->values[PROB], *directions = &step->values[DIRECTION];
    double draw = cp_sample_random(sample);
    for (int i = 0; i < directions->count; i++) {
        draw -= chances->count > 1 ? chances->numbers[i] : chances->numbers[0] / directions->count;
        if (draw < 0) {
            cp_sample_flip(sample, directions->numbers[i] != VERTICAL, directions->numbers[i] != HORIZONTAL);
            break;
        }
    }
    return true;
}

const cp_op cp_op_random_flip = {
    .name = "RandomFlip",
    .help = "Flips the sample at random.",
    .args =
        (const cp_arg[]){
            [PROB] = {"prob", CP_ARG_NUMBERS, .max = 1, .required = true,
                      .help = "one probability for all directions together, or one for each"},
            [DIRECTION] = {"direction", CP_ARG_CHOICES, "\"horizontal\"",
                           .choices = CP_CHOICES("horizontal", "vertical", "diagonal"),
                           .help = "diagonal flips both axes"},
            {"swap_seg_labels", .kind = CP_ARG_UNUSED},
            {0},
        },
    .prepare = prepare,
    .needs = CP_NEEDS_NO_INSTANCES,
    .apply = apply,
};
