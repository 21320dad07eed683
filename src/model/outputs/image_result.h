/* What the writers are given of one image. */
#ifndef CD_MODEL_OUTPUTS_IMAGE_RESULT_H
#define CD_MODEL_OUTPUTS_IMAGE_RESULT_H

#include "coco/polygons.h"
#include "image/calibration.h"
#include "model/outputs/object_pixels.h"
#include "model/weights/metadata.h"

/* Label images, GeoJSON and ROIs have this near their end, which tells them from a person's labels. */
#define CD_SIGNATURE "cocodet predict"

typedef struct {
    const char *name, *path; /* as the dataset names the image, and its file */
    const cp_image_info *info;
    const cp_object_set *objects;
    const cd_class *classes;
    int class_count;
    cp_calibration calibration;
} cd_image_result;

typedef cp_status (*cd_write_fn)(const cd_image_result *result, const char *path, cp_error *error);

/* Each writes one file, which appears only when it is whole. */
cp_status cd_write_label_image(const cd_image_result *result, const char *path, cp_error *error);
cp_status cd_write_geojson(const cd_image_result *result, const char *path, cp_error *error);
cp_status cd_write_rois(const cd_image_result *result, const char *path, cp_error *error);
cp_status cd_write_yolo(const cd_image_result *result, const char *path, cp_error *error);
cp_status cd_write_dota(const cd_image_result *result, const char *path, cp_error *error);
cp_status cd_write_picture(const cd_image_result *result, const char *path, cp_error *error);

/* What they take besides CD_OBJECT_BYTES. */
size_t cd_label_image_bytes(const cp_image_info *info);
size_t cd_rois_bytes(const cp_image_info *info);
size_t cd_picture_bytes(const cp_image_info *info);

cp_status cd_write_data_yaml(const cd_class *classes, int class_count, const char *path, cp_error *error);

/* ---- For the writers ---- */

/* A count for each class, to be freed; NULL if memory runs out. */
size_t *cd_count_classes(const cd_image_result *result);

/* Room for one object at a time. Start from zeros, and free it when done. */
typedef struct {
    cd_object_pixels pixels;
    cp_polygons outline;
    cp_buffer text;
} cd_object_scratch;

void cd_object_scratch_free(cd_object_scratch *scratch);

/* Sets the `outline` to the object's rotated box, or else to that of the pixels that the table measures. */
cp_status cd_outline_visible(const cp_object_set *objects, size_t index, cd_object_scratch *scratch,
                             cp_error *error);

/* Appends one object's text to the scratch's. */
typedef cp_status (*cd_put_object_fn)(const void *context, size_t index, cd_object_scratch *scratch,
                                      cp_error *error);

/* Writes each object's text in turn. */
cp_status cd_stream_objects(const cp_object_set *objects, cd_put_object_fn put, const void *context,
                            const cp_output *output, cp_error *error);

/* Writes the text, and empties it. */
cp_status cd_flush_text(cp_buffer *text, const cp_output *output, cp_error *error);

#endif
