/* Writes a COCO file that derives from a dataset, carrying over the fields that we do not understand. */
#ifndef CP_COCO_WRITER_H
#define CP_COCO_WRITER_H

#include "base/json_write.h"
#include "base/sort.h"
#include "base/text.h"
#include "coco/dataset.h"

/* Goes into every file that we write, as {"cocoprep": {"format_version": ...}}. */
enum { CP_DATASET_FORMAT_VERSION = 1 };

/* Fails if some images are only embedded in label files, so that no COCO file could name them. */
cp_status cp_require_image_files(const cp_dataset *dataset, cp_error *error);

/* Reads records again from a dataset's annotation file. One for each thread. */
typedef struct {
    const cp_dataset *dataset;
    int descriptor;
    cp_encoding encoding;
    cp_buffer text, raw; /* the second is for UTF-16 */
} cp_record_source;

/* Close it whether or not this succeeds. */
cp_status cp_record_source_open(cp_record_source *source, const cp_dataset *dataset, cp_error *error);
void cp_record_source_close(cp_record_source *source);

/* Copies a record's members but for those in `except`, a list ended by NULL. The record stays in `text`. */
cp_status cp_copy_members(cp_record_source *source, cp_file_span record, const char *const *except,
                          cp_buffer *out, cp_error *error);

/* The area of the record that was copied last; 0 unless it states one. */
double cp_source_area(const cp_record_source *source);

/* An id, quoted or not as it was in the file. */
void cp_put_id(cp_buffer *out, const char *key, const cp_dataset *dataset, size_t id, bool quoted);

/* As COCO has it: x, y, width, height. */
void cp_put_box(cp_buffer *out, const char *key, cp_box box);

typedef struct {
    cp_output output;
    FILE *annotations; /* nameless, until the images are all written */
    size_t image_count, annotation_count;
} cp_coco_writer;

/* `header` holds the top-level members besides images and annotations. */
cp_status cp_coco_writer_open(cp_coco_writer *writer, const char *path, const cp_buffer *header,
                              cp_error *error);

/* The dataset's top-level members besides its three lists. */
void cp_put_other_members(const cp_dataset *dataset, cp_buffer *header);

/* The labels in the order to write their categories in: the file's, by which MMDetection numbers classes,
 * unless a list of classes gives another. Free the result, which is NULL if memory runs out. */
cp_keyed *cp_category_order(const cp_dataset *dataset);

/* A category's members besides its id. */
cp_status cp_put_category_members(cp_record_source *source, const cp_category *category, cp_buffer *out,
                                  cp_error *error);

/* The dataset's own header: its categories and other members. */
cp_status cp_put_dataset_header(cp_record_source *source, cp_buffer *header, cp_error *error);

/* Each takes the members of one record, without braces. */
void cp_coco_write_image(cp_coco_writer *writer, const cp_buffer *members);
void cp_coco_write_annotation(cp_coco_writer *writer, const cp_buffer *members);

/* Publishes the file if `status` is CP_OK; otherwise discards it. */
cp_status cp_coco_writer_finish(cp_coco_writer *writer, cp_status status, cp_error *error);

#endif
