/* Class names, and a user's choice of them in the order of their labels. Start a table from zeros, and free
 * it whatever happens. */
#ifndef CP_COCO_CLASS_LIST_H
#define CP_COCO_CLASS_LIST_H

#include "base/json_cursor.h"
#include "base/name_table.h"

/* Spaces around a class name are no part of it. */
cp_span cp_trim_class_name(const char *name);
bool cp_same_class_name(const char *a, const char *b);

/* Of the categories that share a name, the one with the highest claim stands for it: one that annotations
 * use, and otherwise any but category 0, where Roboflow puts its placeholder. */
int cp_category_claim(const char *id, bool used);

/* From a text file of one name a line. */
cp_status cp_class_list_read(const char *path, cp_name_table *classes, cp_error *error);

/* From names that end with NULL. */
cp_status cp_class_list_copy(const char *const *names, cp_name_table *classes, cp_error *error);

#endif
