/* A build's images and annotations before they have ids. Each record is a mark, some text and a NUL. A shard
 * keeps its own in a file, between a stamp and the header at the start, and its report at the end. */
#ifndef CP_OFFLINE_RECORDS_H
#define CP_OFFLINE_RECORDS_H

#include "coco/writer.h"

#define CP_SHARD_FOLDER "shard-%d-of-%d"
#define CP_SHARD_FILE "records"
#define CP_SHARD_STAMP "cocoprep shard, version 1, of " /* and then a hash of the dataset and the options */

enum {
    CP_HEADER_MARK = 'h',
    CP_IMAGE_MARK = 'i',
    CP_ANNOTATION_MARK = 'a',
    CP_UNFIT_MARK = 'u',
    CP_REPORT_MARK = 'r',

    /* These never reach a shard. */
    CP_WARNING_MARK = 'w',
    CP_END_OF_SCENE_MARK = 'e'
};

/* Like getdelim. False at the end of the file, or if the record is cut short. */
static inline bool cp_read_record(char **record, size_t *capacity, FILE *file)
{
    ssize_t length = getdelim(record, capacity, 0, file);
    return length > 1 && (*record)[length - 1] == 0;
}

/* Gives an image or an annotation its ids. A failure shows in `scratch`. */
static inline void cp_write_record(cp_coco_writer *writer, const char *record, cp_buffer *scratch)
{
    cp_buffer_cut(scratch, 0);
    if (*record == CP_IMAGE_MARK) {
        cp_buffer_printf(scratch, "\"id\":%zu,%s", writer->image_count + 1, record + 1);
        cp_coco_write_image(writer, scratch);
    } else {
        cp_buffer_printf(scratch, "\"id\":%zu,\"image_id\":%zu,%s", writer->annotation_count + 1,
                         writer->image_count, record + 1);
        cp_coco_write_annotation(writer, scratch);
    }
}

#endif
