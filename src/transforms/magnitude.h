/* The members of MMDetection's AutoAugment and RandAugment take their strength from a level. */
#ifndef CP_TRANSFORMS_MAGNITUDE_H
#define CP_TRANSFORMS_MAGNITUDE_H

#include "transforms/op.h"

enum { CP_PROB, CP_LEVEL, CP_MIN_MAG, CP_MAX_MAG, CP_MAGNITUDE_ARGS_END };

/* `least` and `most` are the defaults, as JSON. */
/* clang-format off */
#define CP_MAGNITUDE_ARGS(least, most, limit, unit) \
    [CP_PROB] = CP_PROB_ARG("prob", "1"), \
    [CP_LEVEL] = {"level", CP_ARG_NUMBER, .max = 10, \
                  .help = "0 is min_mag, 10 is max_mag; random if absent"}, \
    [CP_MIN_MAG] = {"min_mag", CP_ARG_NUMBER, least, .max = (limit), .help = (unit)}, \
    [CP_MAX_MAG] = {"max_mag", CP_ARG_NUMBER, most, .max = (limit), .help = (unit)}
/* clang-format on */

static inline const char *cp_prepare_magnitude(cp_step *step)
{
    step->chance = cp_arg_number(step, CP_PROB);
    return cp_arg_number(step, CP_MIN_MAG) > cp_arg_number(step, CP_MAX_MAG)
               ? "min_mag must not exceed max_mag"
               : NULL;
}

/* To one decimal, as Python's round does: by the exact value, where ten times it may round to a tie. */
static inline double cp_round_to_tenth(double value)
{
    double tenths = 10 * value, lost = fma(10, value, -tenths);
    bool looks_tied = tenths - floor(tenths) == 0.5;
    return rint(looks_tied && lost != 0 ? tenths + copysign(0.25, lost) : tenths) / 10;
}

static inline double cp_draw_magnitude(const cp_step *step, cp_sample *sample)
{
    double share =
        cp_arg_given(step, CP_LEVEL) ? cp_arg_number(step, CP_LEVEL) / 10 : cp_sample_random(sample);
    double least = cp_arg_number(step, CP_MIN_MAG);
    return cp_round_to_tenth(share * (cp_arg_number(step, CP_MAX_MAG) - least) + least);
}

#endif
