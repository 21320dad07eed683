/* Telling the version of one step, and rewriting it. */
#ifndef CP_TRANSFORMS_UPGRADE_STEP_H
#define CP_TRANSFORMS_UPGRADE_STEP_H

#include "transforms/upgrade_spellings.h"

/* Whether the step's type, or one of its arguments, belongs to `version` alone. */
bool cp_step_has_mark(const cJSON *step, int version);

/* `version` is the pipeline's. It decides the order of sizes, and the spelling of a step without marks. */
cp_status cp_upgrade_step(cJSON *step, int version, cp_error *error);

#endif
