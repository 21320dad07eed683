/* Small JSON documents, such as configs, as cJSON trees. */
#ifndef CP_BASE_JSON_TREE_H
#define CP_BASE_JSON_TREE_H

#include <cJSON.h>

#include "base/buffer.h"

/* Faults are reported under `name`, with their line and column. Free the tree with cJSON_Delete. */
cp_status cp_json_tree_parse(const char *text, size_t length, const char *name, cJSON **tree,
                             cp_error *error);
cp_status cp_json_tree_read(const char *path, cJSON **tree, cp_error *error);

/* NULL if the member is absent or null. */
const cJSON *cp_json_get(const cJSON *object, const char *key);

/* Appends the tree as text. */
void cp_put_tree(cp_buffer *out, const cJSON *tree);

#endif
