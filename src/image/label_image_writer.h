/* Writes a label image row by row, as a TIFF of 16 bits, or of 32 if its numbers need them. */
#ifndef CP_IMAGE_LABEL_IMAGE_WRITER_H
#define CP_IMAGE_LABEL_IMAGE_WRITER_H

#include "base/error.h"

typedef struct cp_label_image_writer cp_label_image_writer;

cp_status cp_label_image_begin(const char *path, int width, int height, uint32_t largest_number,
                               cp_label_image_writer **writer, cp_error *error);

/* A failure sticks, and shows at the end. */
void cp_label_image_add_row(cp_label_image_writer *writer, const uint32_t *numbers);

/* Publishes the file if `status` is CP_OK; otherwise discards it. It frees the writer. */
cp_status cp_label_image_finish(cp_label_image_writer *writer, cp_status status, cp_error *error);

#endif
