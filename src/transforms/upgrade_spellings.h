/* How each transform differs between MMDetection 2.28 and 3.x. */
#ifndef CP_TRANSFORMS_UPGRADE_SPELLINGS_H
#define CP_TRANSFORMS_UPGRADE_SPELLINGS_H

#include "transforms/op.h"

/* Edits leave their failures here, to be checked once. */
typedef struct {
    cJSON *step;
    bool out_of_memory;
} cp_step_edit;

typedef struct {
    const char *type;
    int only_in;                  /* the one version that has it, or 0 */
    const cp_arg *old_args;       /* that the rewrite removes; may be NULL */
    const char *const *new_names; /* of the arguments that only 3.x has; may be NULL */
    const char *height_first;     /* the argument that 2.x gives as (height, width), if any */
    const char *alias_of;         /* our name for it, if both versions have another */

    /* Given valid 2.x arguments, adds 3.x's. Returns what is wrong with them taken together, or NULL. */
    const char *(*rewrite)(cp_step_edit *edit);
} cp_spelling;

/* The step's type without a registry's scope, or "" if it has none. */
const char *cp_step_type(const cJSON *step);
bool cp_step_has_type(const cJSON *step, const char *type);

/* Whether 2.x's MultiScaleFlipAug decides what the step does, if it is among its transforms. */
bool cp_step_takes_view(const cJSON *step);

/* NULL if the versions agree about the step's transform. */
const cp_spelling *cp_spelling_of(const cJSON *step);

/* The pair that the two versions read in opposite orders, or NULL if they read the step's sizes alike. */
const cJSON *cp_step_ambiguous_size(const cJSON *step);

#endif
