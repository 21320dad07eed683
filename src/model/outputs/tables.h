/* The two CSV files: a row for each object, and a count for each image and class. */
#ifndef CD_MODEL_OUTPUTS_TABLES_H
#define CD_MODEL_OUTPUTS_TABLES_H

#include "model/outputs/image_result.h"

/* `channels` is the number of columns of mean intensities: the most that any image has. */
void cd_begin_table(const cp_output *table, int channels, bool rotated);
cp_status cd_add_table_rows(const cp_output *table, int channels, const cd_image_result *result,
                            cp_error *error);

/* What the rows of an image with so many objects take, besides CD_OBJECT_BYTES. */
size_t cd_table_bytes(const cp_image_info *info, size_t objects);

void cd_begin_counts(const cp_output *counts);
cp_status cd_add_count_rows(const cp_output *counts, const cd_image_result *result, cp_error *error);

#endif
