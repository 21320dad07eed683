#include "transforms/upgrade.h"

cp_status cp_upgrade_pipeline(const cJSON *config, const cJSON *list, const char *key, cJSON **upgraded,
                              const char **note, cp_error *error)
{
    (void)config, (void)key, (void)note;
    *upgraded = cJSON_Duplicate(list, true);
    return *upgraded ? CP_OK : cp_fail_memory(error, "its steps");
}
