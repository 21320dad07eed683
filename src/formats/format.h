/* The formats of labels besides COCO. Each is one file, whose reader turns its labels into COCO's records, so
 * that the checks, warnings and limits are those of COCO. */
#ifndef CP_FORMATS_FORMAT_H
#define CP_FORMATS_FORMAT_H

#include "base/files.h"
#include "base/name_table.h"

typedef struct cp_import cp_import;
typedef struct cp_label_file cp_label_file;

/* A folder whose format is being detected. */
typedef struct {
    cp_path path;
    cp_name_table files; /* the relative paths of all below it */
    bool out_of_memory;  /* while reading a file, so no answer can be trusted */
} cp_folder;

typedef struct {
    const char *name; /* for --format */
    const char *unit; /* what messages count within a label file */

    bool (*is_in_folder)(cp_folder *folder);

    /* Whether a file is such a dataset by itself; may be NULL. */
    bool (*is_file)(const char *path, bool *out_of_memory);

    /* Lists the label files and images of `import->source`. */
    cp_status (*list)(cp_import *import, cp_error *error);

    /* Reads one label file, on any thread. CP_ERROR_DATA or CP_ERROR_IO skips its image, with a warning that
     * is the error's message. */
    cp_status (*read)(cp_label_file *file, cp_error *error);

    bool unlabelled_is_background; /* otherwise an image without a label file is skipped */
    bool keeps_order; /* of images and classes as they are listed; otherwise they are sorted by name */
} cp_label_format;

extern const cp_label_format cp_labels_format, cp_yolo_format, cp_dota_format, cp_voc_format,
    cp_labelme_format, cp_geojson_format, cp_concat_format;

/* Whether a file below a folder is a label image, or Cellpose's flows, and so no image to look at. */
bool cp_is_label_image(const char *folder, const char *relative);

/* The data.yaml that a folder holds at its top; empty if there is none. */
cp_path cp_find_data_yaml(cp_folder *folder);

#endif
