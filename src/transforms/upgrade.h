/* MMDetection 2.x's spellings, rewritten as 3.x's before a pipeline is read. */
#ifndef CP_TRANSFORMS_UPGRADE_H
#define CP_TRANSFORMS_UPGRADE_H

#include "base/error.h"
#include "base/json_tree.h"

/* `list` is member `key` of `config`, or the config itself. Steps that name one of the `custom` transforms
 * (NULL, or ended by NULL) stay as they are. `note` becomes a constant text if something had to be assumed.
 * Every step keeps its position, and upgrading the result changes nothing. Free it with cJSON_Delete. */
cp_status cp_upgrade_pipeline(const cJSON *config, const cJSON *list, const char *key,
                              const cp_transform *const *custom, cJSON **upgraded, const char **note,
                              cp_error *error);

#endif
