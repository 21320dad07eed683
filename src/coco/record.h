/* One record of a COCO file, as it is written there. The buffers are reused from record to record. */
#ifndef CP_COCO_RECORD_H
#define CP_COCO_RECORD_H

#include "base/json_cursor.h"
#include "coco/rle.h"
#include "coco/shape.h"

typedef struct {
    cp_span text;
    bool is_object;

    /* Ids are text, so 7, 7.0 and "7" are one id and all 64 bits count. Empty if absent. */
    cp_buffer id, image_id, category_id, source_image_id;
    bool id_quoted;
    cp_buffer name; /* an image's file_name, or a category's name */
    bool name_is_address;
    bool name_is_file;                                   /* it came from file_name or filename */
    cp_buffer category_name;                             /* of a detection */
    double width, height, area, score, significant_bits; /* NaN if absent */
    double bbox[4];
    double rotation; /* CVAT's, in degrees; `bbox` and `shape` are those of the turned box */
    bool has_bbox, bbox_broken;
    const char *bbox_hint; /* what a broken box looks like, or NULL */
    double rbox[5];        /* of a detection: cx, cy, w, h and the angle */
    bool has_rbox, rbox_broken;
    bool crowd, ignore;
    bool cut;       /* "whole": false, as `build` writes it */
    bool federated; /* an image with LVIS's lists of the categories that were and were not labelled */

    cp_span keypoints; /* empty if there are none */

    cp_shape_kind shape_kind;
    cp_buffer shape;
    const char *shape_fault; /* why a segmentation that is there could not be read */
    bool lost_fragment;      /* a part with too few vertices was left out beside good ones */

    cp_buffer scratch;
    cp_rle runs;
    double *coordinates;
    size_t coordinate_capacity, coordinates_read; /* the second, over all parts */
    bool out_of_memory;
} cp_record;

/* Start from zeros. Reading again overwrites everything. */
void cp_record_read(cp_json *json, cp_record *record);
bool cp_record_out_of_memory(const cp_record *record);
void cp_record_free(cp_record *record);

static inline cp_shape cp_record_shape(const cp_record *record)
{
    return (cp_shape){record->shape_kind, (const uint8_t *)record->shape.data};
}

#endif
