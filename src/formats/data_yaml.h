/* Ultralytics' data.yaml. */
#ifndef CP_FORMATS_DATA_YAML_H
#define CP_FORMATS_DATA_YAML_H

#include "formats/import.h"

/* Start from zeros, and free `entries` whatever happens. */
typedef struct {
    cp_path root;          /* its `path`; may be empty */
    cp_name_table entries; /* of the wanted split: folders, and files that list images */
} cp_data_yaml;

/* Also gives the import its classes, keypoints and splits. */
cp_status cp_data_yaml_read(const char *path, cp_import *import, cp_data_yaml *data, cp_error *error);

/* -1 unless the text is a whole number that can be a class's. */
int cp_parse_class_number(const char *text);

#endif
