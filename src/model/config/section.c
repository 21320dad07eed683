#include "model/config/section.h"

#include <string.h>

cp_status cd_read_section(const cJSON *section, const char *name, const cp_arg *keys, cp_value *values,
                          cp_error *error)
{
    memset(values, 0, CP_MAX_ARGS * sizeof *values);
    if (section && !cJSON_IsObject(section))
        return cp_fail(error, CP_ERROR_ARGUMENT, "%s must be an object, in braces", name);
    cp_status status = cp_args_read(keys, section, values, error);
    if (status != CP_OK)
        cp_error_prefix(error, "%s", name);
    return status;
}
