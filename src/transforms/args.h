/* Reading and describing arguments from their declarations. */
#ifndef CP_TRANSFORMS_ARGS_H
#define CP_TRANSFORMS_ARGS_H

#include "transforms/op.h"

/* Fills one value for each of `args` from a JSON object, whose members "type" and "_scope_" (MMEngine's name
 * of a registry) are passed over. */
cp_status cp_args_read(const cp_arg *args, const cJSON *object, cp_value *values, cp_error *error);

/* "a whole number from 1 to 100" */
void cp_arg_describe(const cp_arg *arg, cp_buffer *out);

#endif
