/* Reads the label files of a source on many threads, and then hands their records to the draft in order. */
#ifndef CP_FORMATS_IMPORT_H
#define CP_FORMATS_IMPORT_H

#include "coco/dataset_draft.h"
#include "formats/format.h"
#include "formats/splits.h"

/* An image, with its label file if it has one. */
typedef struct {
    uint32_t label_file;    /* in the dataset's; or CP_NO_NAME */
    char *image, *name;     /* its path, and that within the folder of images; NULL while it is unknown */
    char *members;          /* optional: more JSON for its record */
    const cp_dataset *part; /* in a list of datasets, the one that it comes from */
    const cp_image *part_image;
    int width, height;
    bool skipped;
    bool is_extracted;    /* the label file holds the image */
    bool is_other;        /* the label file is of another kind, and no part of the dataset */
    cp_file_span *blocks; /* of `objects` */
    size_t block_count, block_capacity;
    cp_problems problems, notes;
} cp_import_item;

/* What a block holds for each object, before the `length` bytes of its record's members. */
typedef struct {
    uint32_t number, class_number, length;
    bool ignore;
} cp_stored_object;

/* Numbers in the import's `texts`. */
typedef struct {
    uint32_t name, members;
} cp_import_class;

struct cp_import {
    cp_draft *draft;
    const cp_label_format *format;
    const char *source; /* a folder or a file */
    cp_splits *splits;

    cp_import_item *items;
    size_t item_count, item_capacity;
    cp_name_table images; /* the paths of all that were listed, with a label file or not */

    /* Classes go by their names, or in a source that numbers them by those numbers as text. */
    cp_name_table class_keys;
    cp_import_class *classes;
    size_t class_capacity;
    cp_name_table texts;
    bool numbers_classes;
    bool lists_classes; /* a label file cannot add one */

    int keypoints, keypoint_values; /* YOLO's kpt_shape */
    cp_buffer class_members;        /* for each of YOLO's classes */

    cp_dataset **parts;
    size_t part_count;

    pthread_mutex_t lock; /* for the classes, `objects` and the dataset's temporary folder */
    cp_spool objects;
};

cp_status cp_import_source(cp_draft *draft, const cp_label_format *format, const char *source,
                           cp_splits *splits, cp_error *error);

/* Either path may be NULL. False if memory runs out. */
bool cp_import_add_item(cp_import *import, const char *label_path, const char *image_path);

/* Declares a class, unless its key is known. `members` is more JSON for its record. False if memory runs out.
 */
bool cp_import_add_class(cp_import *import, const char *key, const char *name, const char *members);

/* The same for a source that numbers them. Without a name, its number is that. */
bool cp_import_number_class(cp_import *import, uint32_t number, const char *name);

/* The last stage, in import_records.c. */
cp_status cp_import_records(cp_import *import, cp_error *error);

#endif
