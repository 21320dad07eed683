/* Reads the label files of a source on many threads, and then hands their records to the draft in order. */
#ifndef CP_FORMATS_IMPORT_H
#define CP_FORMATS_IMPORT_H

#include "coco/dataset_draft.h"
#include "formats/format.h"
#include "formats/splits.h"

/* An image, with its label file if it has one. */
typedef struct {
    uint32_t label_file; /* in the dataset's; or CP_NO_NAME */
    char *image, *name;  /* its path, and that within the folder of images; NULL while it is unknown */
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

struct cp_import {
    cp_draft *draft;
    const cp_label_format *format;
    const char *source; /* a folder or a file */
    cp_splits *splits;

    cp_import_item *items;
    size_t item_count, item_capacity;
    cp_name_table images; /* the paths of all that were listed, with a label file or not */

    /* Where a source numbers its classes, these are the numbers as text, and `class_names` has the name of
     * each. Otherwise they are the names, as the label files come to use them. */
    cp_name_table classes;
    bool numbers_classes, lists_classes;
    cp_name_table names;
    uint32_t *class_names;
    size_t class_capacity;

    int keypoints, keypoint_values; /* YOLO's kpt_shape */

    pthread_mutex_t lock; /* for `classes`, `objects` and the dataset's temporary folder */
    cp_spool objects;
};

cp_status cp_import_source(cp_draft *draft, const cp_label_format *format, const char *source,
                           cp_splits *splits, cp_error *error);

/* Either path may be NULL. False if memory runs out. */
bool cp_import_add_item(cp_import *import, const char *label_path, const char *image_path);

/* Declares a class of a source that numbers them. False if memory runs out. */
bool cp_import_add_class(cp_import *import, uint32_t number, const char *name);

/* The last stage, in import_records.c. */
cp_status cp_import_records(cp_import *import, cp_error *error);

#endif
