/* A user's choice of classes, in the order of their labels. Start the table from zeros, and free it whatever
 * happens. */
#ifndef CP_COCO_CLASS_LIST_H
#define CP_COCO_CLASS_LIST_H

#include "base/name_table.h"

/* From a text file of one name a line. */
cp_status cp_class_list_read(const char *path, cp_name_table *classes, cp_error *error);

/* From names that end with NULL. */
cp_status cp_class_list_copy(const char *const *names, cp_name_table *classes, cp_error *error);

#endif
