/* The measurements of objects, as scikit-image's regionprops defines them. A mask is measured as the label
 * image shows it: see cd_load_visible. */
#ifndef CD_MODEL_OUTPUTS_MEASURE_H
#define CD_MODEL_OUTPUTS_MEASURE_H

#include "coco/object_set.h"
#include "image/probe.h"

/* The names of the table's numeric columns from `area` on, without the mean intensities. The last five are
 * only for rotated boxes. */
enum { CD_SHAPE_COLUMNS = 16 };
extern const char *const cd_shape_columns[CD_SHAPE_COLUMNS];
size_t cd_shape_column_count(bool rotated);

/* Fills a value for each of the object's columns. `pixel_size` is the width and the height of a pixel. */
cp_status cd_measure_shape(const cp_object_set *objects, size_t index, const double pixel_size[2],
                           double *values, cp_error *error);

/* The channels that have a mean intensity: the image's own, without alpha. */
int cd_intensity_channels(const cp_image_info *info);

/* Fills means[object * channels + channel] from the image's own samples, which it reads through the decoder.
 * An object in a damaged part of a slide gets NaN. */
cp_status cd_mean_intensities(const cp_object_set *objects, const char *path, const cp_image_info *info,
                              double *means, cp_error *error);

/* What that takes besides the means and CD_OBJECT_BYTES. */
size_t cd_mean_intensities_bytes(const cp_image_info *info, size_t objects);

/* The name of the table's column for that channel. */
typedef struct {
    char text[32];
} cd_column_name;
cd_column_name cd_intensity_column(int channel, int channels);

/* The size of a pixel as the image's file states it, or else 1 by 1. */
void cd_stated_pixel_size(const char *path, const cp_image_info *info, double pixel_size[2]);

/* Fills the pixels of `rect`, row by row, with each object's index + 1, and 0 elsewhere. Where objects
 * overlap, the smaller lies on top. */
cp_status cd_paint_labels(const cp_object_set *objects, cp_rect rect, uint32_t *labels, cp_error *error);

#endif
