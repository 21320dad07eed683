/* MMDetection 2.x's spellings, rewritten as 3.x's before a pipeline is read. */
#ifndef CP_TRANSFORMS_UPGRADE_H
#define CP_TRANSFORMS_UPGRADE_H

#include "base/error.h"
#include "base/json_tree.h"

/* `list` is member `key` of `config`, or the config itself. `note` becomes a constant text if something had
 * to be assumed. Free the result with cJSON_Delete. */
cp_status cp_upgrade_pipeline(const cJSON *config, const cJSON *list, const char *key, cJSON **upgraded,
                              const char **note, cp_error *error);

#endif
