/* One label file while it is read: what a format's reader calls to report objects and faults. */
#ifndef CP_FORMATS_LABEL_FILE_H
#define CP_FORMATS_LABEL_FILE_H

#include "coco/polygons.h"
#include "formats/import.h"

/* The class of formats and files that name none. */
#define CP_DEFAULT_CLASS "object"

struct cp_label_file {
    cp_import *import;
    cp_import_item *item;
    const char *path;
    cp_image_info image; /* once cp_label_file_probe has succeeded */

    /* For the reader to use, and freed for it. */
    cp_buffer text, name;
    cp_polygons polygons;
    cp_rle rle;

    size_t object_count, skipped_count;
    cp_buffer block, members;
    cp_error failure; /* the first in storing objects */
    cp_problem_kind failure_kind;
};

/* One object. Its mask is the first of `rle` and `polygons` that is set, and without one it is a box. */
typedef struct {
    uint32_t number;        /* of its line or element, from 1 */
    const char *class_name; /* NULL for an ignore region of no class */
    bool ignore;
    cp_box box; /* not needed with polygons */
    const cp_polygons *polygons;
    const cp_rle *rle;       /* of the size that the file states */
    const char *members;     /* optional: more JSON for its record */
    bool members_have_shape; /* `members` holds its segmentation, box and area */
} cp_label;

void cp_label_file_add(cp_label_file *file, const cp_label *label);

/* Warns "FILE, UNIT NUMBER: WHAT, so it is skipped; REMEDY". */
void cp_label_file_skip(cp_label_file *file, uint32_t number, cp_problem_kind kind, const char *remedy,
                        const char *format, ...) CP_PRINTF(5);

/* For a file that names its image, relative to itself or to the folder of images. An image with the label
 * file's own stem comes first, since people rename the pair and leave the content. */
cp_status cp_label_file_name_image(cp_label_file *file, const char *name, cp_error *error);

/* Fills `image`, and fails if there is none. */
cp_status cp_label_file_probe(cp_label_file *file, cp_error *error);

/* Saves bytes in the dataset's temporary folder, under a name of this file's that ends with `ending`. */
cp_status cp_label_file_extract(cp_label_file *file, const cp_buffer *bytes, const char *ending,
                                cp_path *path, cp_error *error);

/* For import.c. A bad file becomes a problem of the item, not an error. */
cp_status cp_label_file_read(cp_import *import, cp_import_item *item, cp_error *error);

#endif
