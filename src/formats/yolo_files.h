/* Finds the images and label files of a YOLO dataset, as Ultralytics does. */
#ifndef CP_FORMATS_YOLO_FILES_H
#define CP_FORMATS_YOLO_FILES_H

#include "formats/import.h"

bool cp_is_yaml(const char *path);
bool cp_is_yolo_folder(cp_folder *folder);

/* The source is a data.yaml, or a folder with images/ and labels/. */
cp_status cp_list_yolo_files(cp_import *import, cp_error *error);

#endif
