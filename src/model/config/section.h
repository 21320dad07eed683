/* Reads one section of a config against the declarations of its keys. */
#ifndef CD_MODEL_CONFIG_SECTION_H
#define CD_MODEL_CONFIG_SECTION_H

#include "transforms/args.h"

/* For a cp_arg: a key that is read elsewhere, a whole number from 1, and a number from 0 to 1. */
#define CD_ANY_VALUE .kind = CP_ARG_UNUSED
#define CD_COUNT_UP_TO(most) .kind = CP_ARG_NUMBER, .min = 1, .max = (most), .whole = true
#define CD_FRACTION .kind = CP_ARG_NUMBER, .max = 1

/* `section` may be NULL. `values` has room for every key, and for at least CP_MAX_ARGS. */
cp_status cd_read_section(const cJSON *section, const char *name, const cp_arg *keys, cp_value *values,
                          cp_error *error);

static inline double cd_number_or(const cp_value *value, double fallback)
{
    return value->count ? value->numbers[0] : fallback;
}

#endif
