/* Writes the labels of one image in a format other than COCO, and counts what that cannot hold. */
#ifndef CP_FORMATS_EXPORT_H
#define CP_FORMATS_EXPORT_H

#include "coco/dataset.h"
#include "coco/polygons.h"

typedef enum {
    CP_LOSS_CROWDS,
    CP_LOSS_BOXES,
    CP_LOSS_HIDDEN,
    CP_LOSS_EMPTY_MASKS,
    CP_LOSS_OVERLAPS,
    CP_LOSS_HOLES,
    CP_LOSS_PARTS,
    CP_LOSS_OUTLINES,
    CP_LOSS_CUT_AT_EDGE,
    CP_LOSS_BOXES_AS_POLYGONS,
    CP_LOSS_OWN_BOXES,
    CP_LOSS_CLASSES,
    CP_LOSS_CLASS_NAMES,
    CP_LOSS_OTHER_FIELDS,
    CP_LOSS_KINDS
} cp_loss;

typedef struct {
    const char *key;  /* in JSON */
    const char *what; /* for the user: what is counted, and what becomes of it */
} cp_loss_text;
extern const cp_loss_text cp_loss_texts[CP_LOSS_KINDS];

/* Set the first three, zero the rest, and free it when done. One for each thread. */
typedef struct {
    const cp_dataset *dataset;
    const uint32_t *class_numbers; /* YOLO's, by label */
    bool as_polygons;              /* YOLO takes boxes or polygons, and not both */

    size_t written, losses[CP_LOSS_KINDS];
    cp_buffer text;
    cp_polygons outline;
    uint64_t *words;
    size_t word_capacity;
} cp_export;

typedef cp_status (*cp_export_fn)(cp_export *export, const cp_image *image, const char *path,
                                  cp_error *error);

cp_status cp_export_yolo(cp_export *export, const cp_image *image, const char *path, cp_error *error);
cp_status cp_export_dota(cp_export *export, const cp_image *image, const char *path, cp_error *error);
cp_status cp_export_labels(cp_export *export, const cp_image *image, const char *path, cp_error *error);
void cp_export_free(cp_export *export);

/* ---- Single lines, which predictions share ---- */

/* The points are a polygon, or a box's centre and size, in pixels of the image. */
void cp_put_yolo_line(cp_buffer *text, uint32_t class_number, const cp_polygons *points, cp_size image);
void cp_yolo_box_points(cp_polygons *points, cp_box box);

/* An entry of `names` in data.yaml. */
void cp_put_yolo_class(cp_buffer *text, uint32_t class_number, const char *name);

void cp_put_dota_line(cp_buffer *text, const cp_polygons *corners, const char *class_name, bool difficult);

/* Replaces the outline by the rectangle of least area around it. */
void cp_enclose_outline(cp_polygons *outline);

/* ---- For the three formats ---- */

/* The part of the mask within `window`, until the next call. False if memory runs out. */
bool cp_export_draw(cp_export *export, const cp_annotation *annotation, cp_rect window, cp_bitmap *bitmap);

/* Puts the rings of the mask's pixels in `outline`. */
void cp_export_trace(cp_export *export, const cp_annotation *annotation);

/* Counts a box that lies over a pixel from the `bounds` of its mask, which replace it. */
void cp_export_compare_box(cp_export *export, const cp_image *image, const cp_annotation *annotation,
                           cp_box bounds);

/* Writes `text`. */
cp_status cp_export_save(cp_export *export, const char *path, cp_error *error);

#endif
